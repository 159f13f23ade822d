"""A loaded model: images and boxes in, embeddings out."""

import hashlib
import json
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from mmengine.config import Config

from mmmcia.apis.runtimes import runtime_named
from mmmcia.datasets.patches import LeftToDevice, Patches, start_loading, whole_view
from mmmcia.datasets.uncut import decodes_jpegs
from mmmcia.models.build import build_part
from mmmcia.models.checkpoint import build_encoder, read_checkpoint, stored_model
from mmmcia.registry import TRANSFORMS
from mmmcia.structures import View
from mmmcia.structures.sample import CropSample, place_of
from mmmcia.utils.blocks import blocks
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike
from mmmcia.utils.hardware import resolve_device
from mmmcia.utils.progress import progress
from mmmcia.utils.stack import SHIPPED_CONFIGS

if TYPE_CHECKING:
    from mmmcia.association.solver import SolverWeights

Image = PathLike | np.ndarray
_CROPS_AT_ONCE, _CROPS_A_THREAD = 256, 64


class Model:
    """An encoder with its patch and fitted settings. `load_model` makes one.

    Attributes:
        cameras: the cameras that the model was trained to tell apart; empty if it reads pixels alone.
        solver_weights, cut: fitted on validation data at the end of training, or None.
    """

    def __init__(
        self, checkpoint: dict[str, Any], source: object, device: str | None, precision: str, runtime: str
    ) -> None:
        self._checkpoint = {name: checkpoint[name] for name in ("model", "patch", "state_dict")}
        self._source = source
        encoder = self.encoder()  # first, because it vets the patch too
        self.patch = TRANSFORMS.build(checkpoint["patch"])
        self.device = resolve_device(device or ("cpu" if runtime == "openvino" else None))
        self.cameras = tuple(encoder.cameras)
        self.width: int = encoder.head.out_channels
        self._fitted = checkpoint["fitted"]
        self.cut: float | None = self._fitted.get("cut")
        self._runtime = runtime_named(runtime)(encoder, self.patch.size, self.device, precision)
        self._left_to_gpu = LeftToDevice(True, decodes_jpegs(self.device, precision))
        self._cutter = ThreadPoolExecutor(1)
        self._unknown: set[str] = set()

    def encoder(self) -> Any:
        """A fresh fp32 copy of the network, on the CPU, in evaluation mode."""
        encoder = build_encoder(self._checkpoint, self._source)
        encoder.precision = "fp32"
        return encoder

    @cached_property
    def solver_weights(self) -> "SolverWeights | None":
        from mmmcia.association.solver import SolverWeights  # it brings SciPy, which a search does without

        return SolverWeights.from_dict(self._fitted["solver"]) if "solver" in self._fitted else None

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two models only if their weights, structure and patch are."""
        model = {name: value for name, value in self._checkpoint["model"].items() if name != "precision"}
        digest = hashlib.sha256(json.dumps([model, self._checkpoint["patch"]], sort_keys=True).encode())
        for _, value in sorted(self._checkpoint["state_dict"].items()):
            digest.update(value.contiguous().numpy().data)
        return digest.hexdigest()[:32]

    def embed(self, images: Sequence[Image], cameras: Sequence[str] | None = None) -> np.ndarray:
        """(n, D) float32 embeddings of ready-made crops, given as files or RGB arrays."""
        if isinstance(images, str | os.PathLike) or (cameras is not None and len(cameras) != len(images)):
            raise InputError("give a list of images, and one camera for each if any")
        names = [""] * len(images) if cameras is None else map(str, cameras)
        views = [whole_view(as_image(image), name) for image, name in zip(images, names, strict=True)]
        # A run goes whole to one of torchrun's processes, and short ones even out their shares.
        size = _CROPS_A_THREAD * torch.get_num_threads() if self.device.type == "cpu" else _CROPS_AT_ONCE
        runs = blocks(len(views), min(size, _CROPS_AT_ONCE))
        parts = self.embed_each(views[run] for run in runs)
        embeddings = np.empty((len(views), self.width), np.float32)
        for part, run in zip(parts, progress(runs, "Embedding"), strict=True):
            embeddings[run] = part
        return embeddings

    def embed_each(self, groups: Iterable[Sequence[View]]) -> Iterator[np.ndarray]:
        """For each group of views, such as a scene's, the (boxes, D) embeddings of its boxes in order."""
        loads = map(self._start_loading, groups)
        waiting = deque(islice(loads, 2 if self.device.type == "cuda" else 1))
        while waiting:
            embedded = self._start_embedding(*waiting.popleft()())
            # The next group is decoded in the background, while this one is embedded and used.
            waiting.extend(islice(loads, 1))
            yield embedded()

    def _start_loading(self, views: Sequence[View]) -> Callable[[], Patches]:
        if self.device.type != "cuda":
            return start_loading(views, self.patch)
        read = start_loading(views, self.patch, self._left_to_gpu)

        def cut() -> Patches:
            uncut, sample = read()
            return uncut.cut(self.device), sample

        return self._cutter.submit(cut).result  # the GPU's decoder keeps the thread that calls it waiting

    def _start_embedding(self, patches: torch.Tensor, sample: CropSample) -> Callable[[], np.ndarray]:
        if self.cameras and (new := set(sample.camera.tolist()) - {*self.cameras, *self._unknown}):
            self._unknown |= new
            names = ", ".join(map(repr, sorted(new)))
            warnings.warn(
                f"the model knows cameras {', '.join(self.cameras)}, and not {names}; "
                "those get the mean of the known cameras' position tokens",
                stacklevel=2,
            )
        place = place_of([sample], self.cameras, self.device)
        # A GPU queues its work now. A CPU works in `finish`, once the next group has begun to load.
        queued = None if self.device.type == "cpu" else self._runtime(patches, *place)

        def finish() -> np.ndarray:
            embeddings = (self._runtime(patches, *place) if queued is None else queued).float().cpu().numpy()
            if not np.isfinite(embeddings).all():
                raise InputError(f"{self._source}: the model gives NaN or infinite embeddings")
            return embeddings

        return finish


def as_image(image: Image) -> Path | np.ndarray:
    return Path(image) if isinstance(image, str | os.PathLike) else np.asarray(image)


def load_model(
    checkpoint: PathLike | None = None,
    *,
    device: str | None = None,
    precision: str = "auto",
    runtime: str = "torch",
) -> Model:
    """Load a trained model or, with no checkpoint, a pretrained general encoder.

    Args:
        device: a PyTorch device; by default a GPU if there is one.
        precision: ``auto`` (bf16 where the hardware has it), ``bf16`` or ``fp32``.
        runtime: ``torch``, or ``openvino`` on a CPU.
    """
    if checkpoint is not None:
        return Model(read_checkpoint(checkpoint), checkpoint, device, precision, runtime)
    return load_untrained("general_encoder", device, precision, runtime)


def load_untrained(name: str, device: str | None, precision: str, runtime: str) -> Model:
    """The pretrained model of one of the shipped base configs."""
    config = Config.fromfile(SHIPPED_CONFIGS / "_base_" / f"{name}.py")
    return Model(untrained(config), config.model.pretrained, device, precision, runtime)


def untrained(config: Any) -> dict[str, Any]:
    """What a checkpoint of the config's model would hold before its first step."""
    encoder = build_part(config.model)
    encoder.load_pretrained()
    content = {"model": stored_model(config.model), "patch": stored_model(config.patch)}
    return content | {"state_dict": encoder.state_dict(), "fitted": {}}
