"""Cutting a stream of scenes into the parts that are held in memory together."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from mmmcia.association.solver.boxes import Sample, sizes_differ
from mmmcia.structures import Camera

_PIXEL_BYTES = 2**28
_BATCH_BOXES, _BATCH_PAIRS = 10_000, 4_000_000


def windows(
    samples: Iterable[Sample], most_scenes: int, most_boxes: int, calibrated: bool, live: bool
) -> Iterator[list[Sample]]:
    """Consecutive samples within the limits, whose cameras keep their image size and their calibration.

    A ``live`` stream's pixels are limited too, since its scenes are held until the window is solved.
    """
    window: list[Sample] = []
    seen: dict[str, tuple] = {}
    boxes = pixels = 0
    for sample in samples:
        own = {view.camera: (view.size, view.calibration if calibrated else None) for view in sample[0].views}
        if any(name in seen and _changed(seen[name], camera) for name, camera in own.items()):
            yield window
            window, seen, boxes, pixels = [], {}, 0, 0
        window.append(sample)
        seen |= {name: camera for name, camera in own.items() if camera[0] or name not in seen}
        boxes += len(sample[0])
        pixels += sum(view.image.nbytes for view in sample[0].views if isinstance(view.image, np.ndarray))
        if len(window) >= most_scenes or boxes >= most_boxes or (live and pixels >= _PIXEL_BYTES):
            yield window
            window, seen, boxes, pixels = [], {}, 0, 0
    if window:
        yield window


def _changed(before: tuple, now: tuple) -> bool:
    first, second = before[1], now[1]
    if isinstance(first, Camera) and isinstance(second, Camera) and first is not second:
        return not np.array_equal(first.projection, second.projection) or sizes_differ(before[0], now[0])
    return first is not second or sizes_differ(before[0], now[0])


def batches(samples: Sequence[Sample]) -> Iterator[Sequence[Sample]]:
    """Equal parts of a window, each small enough to be solved as one set of arrays."""
    sizes = [len(scene) for scene, _ in samples]
    most = max(min(_BATCH_BOXES, _BATCH_PAIRS // max(*sizes, 1)), 1)
    edges = np.linspace(0, len(samples), np.clip(-(-sum(sizes) // most), 1, len(samples)) + 1).astype(int)
    return (samples[start:stop] for start, stop in pairwise(edges))
