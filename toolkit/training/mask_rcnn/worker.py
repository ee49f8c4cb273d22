"""The Mask R-CNN training loop. Runs under detectron2's Python, once for each GPU."""

import json
import math
import os
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import detectron2
import torch
from detectron2.data import DatasetCatalog, DatasetMapper, MetadataCatalog, build_detection_test_loader
from detectron2.engine import create_ddp_model, launch
from detectron2.evaluation import COCOEvaluator, inference_on_dataset
from detectron2.modeling import build_model
from detectron2.solver import build_optimizer
from detectron2.utils import comm
from detectron2.utils.env import seed_all_rng
from detectron2.utils.events import EventStorage
from torch.utils.data import DataLoader, DistributedSampler

from toolkit.base.errors import ToolkitError
from toolkit.segmentation.children import exit_with_parent
from toolkit.segmentation.mask_rcnn import network
from toolkit.segmentation.mask_rcnn.messages import serve, tell

_WARM_UP_SHARE = 0.03


@dataclass
class State:
    """How far a run has come."""

    seconds: float = 0.0
    best: tuple[float, float] = (-1.0, -1.0)  # mask mAP, then box mAP
    history: list[dict[str, float]] = field(default_factory=list)


class Training:
    """A network, its optimiser and its data, as the request describes them."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.last = Path(request["last"])
        self.folder = self.last.parent
        start = network.read_checkpoint(Path(request["start"])) if request["start"] else {}
        # A network that began from scratch has other norm layers, and keeps them when it is fine-tuned.
        inherited = {
            k: v for k, v in start.get("options", {}).items() if k.endswith(("NORM", "FREEZE_AT", "STD"))
        }
        self.options = inherited | request["options"]
        self.config = network.build_config(request["model"], self.options, request["device"])
        seed_all_rng(request["seed"])
        self.model = build_model(self.config)
        self.optimiser = build_optimizer(self.config, self.model)
        self.rates = [group["lr"] for group in self.optimiser.param_groups]
        self.state = State()
        if start:
            network.load_weights(self.model, start["model"], Path(request["start"]), new_classes=True)
        if request["start"] == request["last"]:
            self.optimiser.load_state_dict(start["optimiser"])
            self.state = State(**start["state"])
        self.parallel = create_ddp_model(self.model, broadcast_buffers=False)

        records = {
            split: json.loads((self.folder / f"{split}.json").read_bytes()) for split in ("train", "val")
        }
        DatasetCatalog.register("val", lambda: records["val"])
        MetadataCatalog.get("val").thing_classes = request["classes"]
        mapper = DatasetMapper(self.config, is_train=True, recompute_boxes=True)
        self.loader = DataLoader(
            detectron2.data.MapDataset(records["train"], mapper),
            batch_size=max(1, self.config.SOLVER.IMS_PER_BATCH // comm.get_world_size()),
            sampler=DistributedSampler(
                records["train"], comm.get_world_size(), comm.get_rank(), seed=request["seed"]
            ),
            collate_fn=list,
            num_workers=self.workers,
        )

    @property
    def workers(self) -> int:
        """Processes that load images. On a CPU they would only compete with the network."""
        return 0 if self.config.MODEL.DEVICE == "cpu" else self.config.DATALOADER.NUM_WORKERS

    def share_done(self, epochs_done: float, seconds: float) -> float:
        """From 0 to 1, by the clock if there is a time budget. The same in every process."""
        if self.request["minutes"]:
            return max(comm.all_gather(seconds)) / (60 * self.request["minutes"])
        return epochs_done / self.request["epochs"]

    def run(self) -> None:
        """Epoch after epoch, each validated and saved."""
        state = self.state
        while (share := self.share_done(done := len(state.history), state.seconds)) < 1:
            began = time.monotonic() - state.seconds
            epochs = math.ceil(done / share) if self.request["minutes"] and done else self.request["epochs"]
            self.tell(event="start", epoch=done + 1, epochs=epochs, steps=len(self.loader))
            loss = self.train_epoch(done, began)
            if not math.isfinite(loss):
                tell(event="diverged", epoch=done + 1)
                return
            scores = self.validate()
            state.seconds = time.monotonic() - began
            state.history.append({"loss": loss} | scores)
            if comm.is_main_process():
                self.save((scores["mask_map"], scores["box_map"]))
            self.tell(event="end", **state.history[-1])
        self.tell(event="done")

    def train_epoch(self, done: int, began: float) -> float:
        """The mean loss, or NaN as soon as the network diverges."""
        seed_all_rng((self.request["seed"] + 1000 * done + comm.get_rank()) % 2**31)
        assert isinstance(self.loader.sampler, DistributedSampler)
        self.loader.sampler.set_epoch(done)
        self.model.train()
        solver = self.config.SOLVER
        losses: list[float] = []
        for step, batch in enumerate(self.loader):
            share = self.share_done(done + (step + 0.5) / len(self.loader), time.monotonic() - began)
            if share >= 1 and losses:
                break
            # The model zoo's schedule, stretched to this run's length.
            drops = sum(share * solver.MAX_ITER >= milestone for milestone in solver.STEPS)
            for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
                group["lr"] = rate * min(1, share / _WARM_UP_SHARE) * solver.GAMMA**drops
            try:
                with EventStorage():
                    loss = torch.stack(list(self.parallel(batch).values())).sum()
            except FloatingPointError:
                return math.nan
            if not loss.isfinite():
                return math.nan
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
            losses.append(loss.item())
            self.tell(event="step")
        sound = all(parameter.isfinite().all() for parameter in self.model.parameters())
        return sum(losses) / len(losses) if sound else math.nan

    def validate(self) -> dict[str, float]:
        """Box and mask mAP50-95 of the validation split, at full resolution."""
        evaluator = COCOEvaluator("val", ("bbox", "segm"), output_dir=str(self.folder), use_fast_impl=False)
        loader = build_detection_test_loader(self.config, "val", num_workers=self.workers)
        results = inference_on_dataset(self.model, loader, evaluator)
        scores = {
            name: results.get(kind, {}).get("AP", 0)
            for name, kind in (("box_map", "bbox"), ("mask_map", "segm"))
        }
        return {name: 0.0 if math.isnan(score) else float(score) for name, score in scores.items()}

    def save(self, scores: tuple[float, float]) -> None:
        """The last checkpoint, and the best one if this is it."""
        content = {
            "model": self.model.state_dict(),
            "name": self.request["model"],
            "classes": self.request["classes"],
            "options": self.options,
        }
        if scores >= self.state.best:
            self.state.best = scores
            _save(content, Path(self.request["best"]))
        _save(content | {"optimiser": self.optimiser.state_dict(), "state": asdict(self.state)}, self.last)
        versions = {"detectron2": detectron2.__version__, "torch": str(torch.__version__)}
        (self.folder / "history.json").write_text(
            json.dumps({"versions": versions, "epochs": self.state.history})
        )
        (self.folder / "config.yaml").write_text(self.config.dump())

    def tell(self, **message: Any) -> None:
        """Progress, from one process only."""
        if comm.is_main_process():
            tell(**message)


def _save(content: dict[str, Any], path: Path) -> None:
    partial = path.with_suffix(".partial")
    try:
        torch.save(content, partial)
    except (OSError, RuntimeError) as error:
        partial.unlink(missing_ok=True)
        raise ToolkitError(f"{path} cannot be written ({error}): free some space.") from error
    partial.replace(path)


def _train(request: dict[str, Any]) -> None:
    Training(request).run()


def main(request: dict[str, Any]) -> None:
    """Starts one process for each GPU in "device"."""
    exit_with_parent()
    gpus = request["device"].split(",") if request["device"] not in (None, "cpu") else []
    if gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = request["device"]
        if torch.cuda.device_count() < len(gpus):
            raise ToolkitError(
                f"detectron2 sees no GPU {request['device']}. "
                "Give --device cpu, or set it up with `make detectron2 DETECTRON2_BUILD=cuda`."
            )
    launch(_train, max(1, len(gpus)), dist_url="auto", args=(request,))


if __name__ == "__main__":
    serve(main)
