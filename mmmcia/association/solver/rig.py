"""Cameras that never move: learned once from many scenes, and kept in a file."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from mmmcia.association.solver.adjustment import Adjustment
from mmmcia.association.solver.appearance import affinities, label_affinities
from mmmcia.association.solver.boxes import Boxes, Sample, arrange, checked
from mmmcia.association.solver.estimated import grow
from mmmcia.association.solver.geometry import Geometry, adjustment
from mmmcia.association.solver.grouping import Grouping
from mmmcia.association.solver.layout import USUAL_NOISE, Layout
from mmmcia.association.solver.solve import group
from mmmcia.association.solver.weights import SolverWeights
from mmmcia.structures import Scene, View
from mmmcia.utils.errors import MAX_CAMERAS_IN_SCENE, InputError
from mmmcia.utils.files import PathLike, read_json, write_json

Size = tuple[int, int] | None
_Row = tuple[float, float, float, float]

_VERSION = 1
_MOST_SCENES, _MOST_BOXES, _MOST_PAIRS = 256, 10_000, 20_000_000  # kept from a stream
_EFFORT = 10  # times the search that one scene gets
_LABELLED_STEPS, _UNLABELLED_STEPS = 60, (10, 10, 20)


class _Header(msgspec.Struct):
    version: int


class _Camera(msgspec.Struct):
    size: Size
    matrix: tuple[_Row, _Row, _Row]


class _File(_Header):
    cameras: dict[str, _Camera]
    mean: _Row
    precision: tuple[_Row, _Row, _Row, _Row]
    noise: tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class Rig(Geometry):
    """The learned layout of named cameras.

    A view whose camera or image size the rig does not know is matched by appearance, with a warning.
    """

    sizes: dict[str, Size]  # each camera's image size, in the order of the layout
    layout: Layout

    @classmethod
    def from_labels(cls, scenes: Iterable[Scene]) -> "Rig":
        """Learn from the boxes that have identities. Long inputs are thinned evenly."""
        sizes, samples = _gather((scene, None) for scene in scenes if scene.labelled)
        frames = [arrange(scene, None, keep_views=True) for scene, _ in samples]
        truths = [scene.codes()[boxes.source] for (scene, _), boxes in zip(samples, frames, strict=True)]
        pairs = zip(frames, truths, strict=True)
        layout = grow([Grouping(b, label_affinities(t), SolverWeights()) for b, t in pairs], enough=-np.inf)
        return cls(sizes, _adjusted(layout, frames, truths, _LABELLED_STEPS))._without_unknown()

    @classmethod
    def from_unlabelled(
        cls, pairs: Iterable[tuple[Scene, np.ndarray]], weights: SolverWeights | None = None
    ) -> "Rig":
        """Learn from scenes and their embeddings, pooling matches too weak to register any one scene.

        The stream is read once and thinned evenly, so memory is bounded.
        """
        weights = weights or SolverWeights()
        sizes, samples = _gather(pairs)
        frames = [arrange(*sample, keep_views=True) for sample in samples]
        groupings = [Grouping(b, affinities(b, weights.distance_scale), weights) for b in frames]
        rig = cls(sizes, grow(groupings, effort=_EFFORT))
        for turn, steps in enumerate(_UNLABELLED_STEPS):
            if turn:
                groupings = [group(boxes, weights, rig)[0] for boxes in frames]
            rig = cls(sizes, _adjusted(rig.layout, frames, [g.located_labels() for g in groupings], steps))
        return rig._without_unknown()

    def start(self, grouping: Grouping) -> Layout:
        cameras = np.zeros((len(grouping.boxes.views), 3, 4))
        known = dict(zip(self.sizes, self.layout.cameras, strict=True))
        for camera, view in zip(cameras, grouping.boxes.views, strict=True):
            if view.camera in known and not _differ(view.size, self.sizes[view.camera]):
                camera[:] = known[view.camera]
            elif len(view):
                what = f"camera {view.camera!r}" + (f" at size {view.size}" if view.camera in known else "")
                warnings.warn(f"the rig does not know {what}; it is matched by appearance", stacklevel=2)
        # A detector's boxes may be rougher than the labels that taught the rig.
        return replace(self.layout, cameras=cameras, noise=np.maximum(self.layout.noise, USUAL_NOISE))

    def refine(self, grouping: Grouping, layout: Layout) -> Layout:
        fit = adjustment(grouping, layout)
        if len(fit):
            fit.reweigh()
            fit.fit_noise(free_cameras=False)
        return replace(layout, noise=np.maximum(self.layout.noise, fit.layout.noise))

    def save(self, path: PathLike) -> None:
        """Write JSON, whole or not at all."""
        layout = self.layout
        cameras = dict(
            zip(self.sizes, map(_Camera, self.sizes.values(), layout.cameras.tolist()), strict=True)
        )
        content = _File(
            _VERSION, cameras, layout.mean.tolist(), layout.precision.tolist(), layout.noise.tolist()
        )
        write_json(path, msgspec.to_builtins(content))

    @classmethod
    def load(cls, path: PathLike) -> "Rig":
        if (version := read_json(path, _Header).version) != _VERSION:
            raise InputError(f"{path}: rig format {version}; this release reads {_VERSION}")
        content = read_json(path, _File)
        cameras = np.array([camera.matrix for camera in content.cameras.values()]).reshape(-1, 3, 4)
        arrays = cameras, np.array(content.mean), np.array(content.precision), np.array(content.noise)
        if not all((np.abs(array) < 1e30).all() for array in arrays):
            raise InputError(f"{path}: the rig holds NaN, infinite or enormous values")
        layout = Layout(*arrays)
        if layout.noise.min() < 1e-6 or np.linalg.eigvalsh(layout.precision + layout.precision.T)[0] <= 0:
            raise InputError(f"{path}: noise must be positive, and precision positive definite")
        return cls({name: camera.size for name, camera in content.cameras.items()}, layout)

    def _without_unknown(self) -> "Rig":
        known = self.layout.known
        if not known.any():
            raise InputError("no two cameras share enough objects to learn a rig; give more scenes")
        if left := [name for name, kept in zip(self.sizes, known, strict=True) if not kept]:
            message = f"the rig leaves out cameras that share too little with the others: {', '.join(left)}"
            warnings.warn(message, stacklevel=3)
        sizes = {name: size for (name, size), kept in zip(self.sizes.items(), known, strict=True) if kept}
        return Rig(sizes, replace(self.layout, cameras=self.layout.cameras[known]))


def _differ(first: Size, second: Size) -> bool:
    return first is not None and second is not None and tuple(first) != tuple(second)


def _gather(pairs: Iterable[Sample]) -> tuple[dict[str, Size], list[Sample]]:
    """Each camera's image size, and evenly spaced scenes that have one view for each, in that order."""
    sizes: dict[str, Size] = {}
    kept: list[Sample] = []
    stride = 1
    for index, (scene, embeddings) in enumerate(pairs):
        for view in scene.views:
            if _differ(view.size, size := sizes.get(view.camera)):
                raise InputError(
                    f"scene {scene.name}: camera {view.camera} changes size, {size} to {view.size}"
                )
            sizes[view.camera] = size or view.size
        if len(sizes) > MAX_CAMERAS_IN_SCENE:
            raise InputError(f"scene {scene.name}: a rig has at most {MAX_CAMERAS_IN_SCENE} cameras")
        if index % stride == 0:
            bare = replace(scene, views=tuple(replace(view, image=None) for view in scene.views))
            kept.append((bare, None if embeddings is None else checked(scene, embeddings).astype(np.float32)))
            counts = np.array([len(scene) for scene, _ in kept])
            full = len(kept) > _MOST_SCENES or counts.sum() > _MOST_BOXES or counts @ counts > _MOST_PAIRS
            if full and len(kept) > 1:
                kept, stride = kept[::2], 2 * stride
    if not sizes:
        raise InputError("there is no scene to learn a rig from")
    boxes: dict[str, list] = {name: [] for name in sizes}
    for scene, _ in kept:
        for view in scene.views:
            boxes[view.camera] += sorted(view.boxes.tolist())
    names = sorted(sizes, key=boxes.__getitem__)  # by the data, so that names decide nothing
    return {name: sizes[name] for name in names}, [_in_order(names, *sample) for sample in kept]


def _in_order(names: list[str], scene: Scene, embeddings: np.ndarray | None) -> Sample:
    views = {view.camera: view for view in scene.views}
    ordered = replace(scene, views=tuple(views.get(name, View(name, np.empty((0, 4)))) for name in names))
    places = np.array([names.index(name) for name in views], int)[scene.view_of_box]
    return ordered, None if embeddings is None else embeddings[places.argsort(kind="stable")]


def _adjusted(layout: Layout, frames: Sequence[Boxes], labels: Sequence[np.ndarray], steps: int) -> Layout:
    """Fit to all scenes at once, with their objects kept apart."""
    points = np.concatenate([boxes.points for boxes in frames])
    clipped = np.concatenate([boxes.clipped for boxes in frames])
    view = np.concatenate([boxes.view for boxes in frames])
    starts = np.cumsum([0, *(part.max(initial=-1) + 1 for part in labels[:-1])])
    joined = np.concatenate(
        [np.where(part < 0, -1, part + s) for part, s in zip(labels, starts, strict=True)]
    )
    return replace(
        Adjustment(layout, points, clipped, view, joined).run(steps, free_cameras=True), doubt=None
    )
