"""Cameras that never move: learned once from many scenes, and kept in a file."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from mmmcia.association.solver.appearance import affinities, label_affinities
from mmmcia.association.solver.boxes import Sample, arrange
from mmmcia.association.solver.estimated import grow, regrow
from mmmcia.association.solver.geometry import Geometry, adjustment
from mmmcia.association.solver.grouping import Grouping
from mmmcia.association.solver.layout import USUAL_NOISE, Layout
from mmmcia.association.solver.pooling import Size, adjusted, gather, sizes_differ
from mmmcia.association.solver.solve import group, weak_views
from mmmcia.association.solver.weights import SolverWeights
from mmmcia.structures import Scene
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, read_json, write_json

_Row = tuple[float, float, float, float]

_VERSION = 1
_EFFORT = 10  # times the search that one scene gets
_LABELLED_STEPS, _UNLABELLED_STEPS = 60, (10, 20)
_ATTEMPTS = 4
_CHANCE = 0.5  # evidence a matched box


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
        sizes, samples = gather((scene, None) for scene in scenes if scene.labelled)
        frames = [arrange(scene, None, keep_views=True) for scene, _ in samples]
        truths = [scene.codes()[boxes.source] for (scene, _), boxes in zip(samples, frames, strict=True)]
        pairs = zip(frames, truths, strict=True)
        layout = grow([Grouping(b, label_affinities(t), SolverWeights()) for b, t in pairs], enough=-np.inf)
        return cls(sizes, adjusted(layout, frames, truths, _LABELLED_STEPS))._without_unknown()

    @classmethod
    def from_unlabelled(cls, pairs: Iterable[Sample], weights: SolverWeights | None = None) -> "Rig":
        """Learn from scenes and their embeddings, pooling matches too weak to register any one scene.

        The stream is read once and thinned evenly, so memory is bounded.
        """
        weights = weights or SolverWeights()
        sizes, samples = gather(pairs)
        frames = [arrange(*sample, keep_views=True) for sample in samples]
        counts = np.sum([boxes.counts for boxes in frames], axis=0)

        def settle(groupings: list[Grouping], layout: Layout) -> tuple[list[Grouping], Layout, np.ndarray]:
            for steps in _UNLABELLED_STEPS:
                layout = adjusted(
                    layout, frames, [grouping.located_labels() for grouping in groupings], steps
                )
                groupings = [group(boxes, weights, cls(sizes, layout))[0] for boxes in frames]
            return groupings, layout, np.sum([grouping.support for grouping in groupings], axis=0)

        groupings = [Grouping(b, affinities(b, weights.distance_scale), weights) for b in frames]
        groupings, layout, support = settle(groupings, grow(groupings, effort=_EFFORT))
        for attempt in range(1, _ATTEMPTS):
            if not (weak := weak_views(support, counts)).any():
                break
            rest = [grouping.without(weak) for grouping in groupings]
            result = settle(rest, regrow(rest, layout.without(weak), attempt, _EFFORT))
            if result[2].sum() > support.sum():
                groupings, layout, support = result
            elif not weak.all():
                break
        # A wrong camera still matches some boxes by chance, but with next to no evidence for each.
        matched = np.sum([grouping.matched() for grouping in groupings], axis=0)
        return cls(sizes, layout.without(support <= _CHANCE * matched))._without_unknown()

    def start(self, grouping: Grouping) -> Layout:
        cameras = np.zeros((len(grouping.boxes.views), 3, 4))
        known = dict(zip(self.sizes, self.layout.cameras, strict=True))
        for camera, view in zip(cameras, grouping.boxes.views, strict=True):
            if view.camera in known and not sizes_differ(view.size, self.sizes[view.camera]):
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
        layout, matrices = self.layout, self.layout.cameras.tolist()
        cameras = {name: _Camera(self.sizes[name], matrices[place]) for place, name in enumerate(self.sizes)}
        arrays = (array.tolist() for array in (layout.mean, layout.precision, layout.noise))
        write_json(path, msgspec.to_builtins(_File(_VERSION, cameras, *arrays)))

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
