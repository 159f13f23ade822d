"""Many scenes of the same cameras, gathered in bounded memory and fitted as one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from mmmcia.association.solver.adjustment import Adjustment
from mmmcia.association.solver.boxes import Boxes, Sample, checked
from mmmcia.association.solver.layout import Layout
from mmmcia.structures import Scene, View
from mmmcia.utils.errors import MAX_CAMERAS_IN_SCENE, InputError

Size = tuple[int, int] | None

_MOST_SCENES, _MOST_BOXES, _MOST_PAIRS = 256, 10_000, 20_000_000  # kept from a stream


def sizes_differ(first: Size, second: Size) -> bool:
    return first is not None and second is not None and tuple(first) != tuple(second)


def gather(pairs: Iterable[Sample]) -> tuple[dict[str, Size], list[Sample]]:
    """Each camera's image size, and evenly spaced scenes that have one view for each, in that order."""
    sizes: dict[str, Size] = {}
    kept: list[Sample] = []
    stride = 1
    for index, (scene, embeddings) in enumerate(pairs):
        for view in scene.views:
            if sizes_differ(view.size, size := sizes.get(view.camera)):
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


def adjusted(layout: Layout, frames: Sequence[Boxes], labels: Sequence[np.ndarray], steps: int) -> Layout:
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
