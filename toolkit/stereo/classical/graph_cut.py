"""Selection by alpha-expansion, each move one minimum cut by PyMaxflow."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from toolkit.base.arrays import Array
from toolkit.base.console import track
from toolkit.base.extras import require
from toolkit.stereo.classical.stage import Band, Selection, Weight

_NEIGHBOURS = (np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])


class GraphCut(Selection):
    """Lowers the cost plus `smoothness` times min(|d - d'|, `cap_px`) between 4-neighbours."""

    smoothness: Weight = 0.1
    cap_px: Annotated[int, Field(ge=1, le=1000)] = 3
    sweeps: Annotated[int, Field(ge=1, le=100)] = 2
    whole_image = True
    takes_lowest = False
    bytes_per_px = 360

    def model_post_init(self, context: Any) -> None:
        require("maxflow", "graphcut")

    def __call__(self, volume: Array, band: Band) -> tuple[Array, Array]:
        labels = volume.argmin(2)
        for _ in range(self.sweeps):
            before = labels
            for alpha in track(range(volume.shape[2]), "Graph cut"):
                labels = np.where(self._takers(volume, labels, alpha), alpha, labels)
            if np.array_equal(before, labels):
                break
        return labels, volume

    def _penalty(self, difference: Array) -> Array:
        return self.smoothness * np.minimum(np.abs(difference), self.cap_px)

    def _takers(self, volume: Array, labels: Array, alpha: int) -> Array:
        """The pixels whose change to `alpha` lowers the energy most."""
        import maxflow

        graph = maxflow.Graph[float](labels.size, 2 * labels.size)
        nodes = graph.add_grid_nodes(labels.shape)
        rise = volume[..., alpha] - np.take_along_axis(volume, labels[..., None], 2)[..., 0].astype(float)
        to_alpha = self._penalty(labels - alpha)
        for p, q in _NEIGHBOURS:
            # A pair's four outcomes as a term for each pixel, and an edge that is cut if only one changes.
            now = self._penalty(labels[p] - labels[q])
            edge = np.maximum(to_alpha[p] + to_alpha[q] - now, 0) / 2
            rise[p] += to_alpha[q] - now - edge
            rise[q] += to_alpha[p] - now - edge
            graph.add_edges(nodes[p].ravel(), nodes[q].ravel(), edge.ravel(), edge.ravel())
        graph.add_grid_tedges(nodes, np.maximum(rise, 0), np.maximum(-rise, 0))
        graph.maxflow()
        return np.asarray(graph.get_grid_segments(nodes))
