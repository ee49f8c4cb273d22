"""Other people's figures on KITTI 2015's test set. We measured none of them."""

from typing import Any

from toolkit.evaluation.stereo.summary import D1_COLUMNS

SURVEY = 'Table 1 of Hamid et al., "Stereo matching algorithm based on deep learning: A survey", 2020'
# D1 in percent, as in D1_COLUMNS, and seconds a pair on the authors' own hardware.
_FROM_SURVEY = {
    "MC-CNN": (2.48, 7.64, 3.33, 2.89, 8.88, 3.89, 67),
    "DispNet": (4.11, 3.72, 4.05, 4.32, 4.41, 4.34, 0.06),
    "GC-Net": (2.02, 5.58, 2.61, 2.21, 6.16, 2.87, 0.90),
    "SGM-Nets": (2.23, 7.44, 3.09, 2.66, 8.64, 3.66, 67),
    "PSMNet": (1.71, 4.31, 2.14, 1.86, 4.62, 2.32, 0.41),
    "SegStereo": (1.76, 3.70, 2.08, 1.88, 4.07, 2.25, 0.60),
    "GA-Net-15": (1.40, 3.37, 1.73, 1.55, 3.82, 1.93, 1.80),
    "HSMNet": (1.63, 3.40, 1.92, 1.80, 3.85, 2.14, 0.15),
    "EdgeStereo": (1.69, 2.94, 1.89, 1.87, 3.61, 2.16, 0.70),
}


def published_figures() -> list[dict[str, Any]]:
    """Lines with our columns and units, best first."""
    lines: list[dict[str, Any]] = [
        {"method": method, "quoted_from": SURVEY, "benchmark": "KITTI 2015 test", "runtime_s": seconds}
        | {column: round(percent / 100, 4) for column, percent in zip(D1_COLUMNS, percents, strict=True)}
        for method, (*percents, seconds) in _FROM_SURVEY.items()
    ]
    return sorted(lines, key=lambda line: line["d1_all"])
