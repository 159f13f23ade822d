"""A yard's walkers written as videos, with their true and their detected boxes."""

from collections.abc import Mapping
from contextlib import ExitStack
from itertools import islice, product
from pathlib import Path

import cv2
import numpy as np

from mmmcia.datasets.generated.rig import random_response
from mmmcia.datasets.generated.seeds import stream
from mmmcia.datasets.generated.walkers import Sight, Yard
from mmmcia.datasets.readers.columns import BOX_COLUMNS
from mmmcia.datasets.readers.delimited import write_table
from mmmcia.structures import Camera
from mmmcia.utils.files import PathLike
from mmmcia.utils.video import video_writer

_SUBPIXEL_BITS = 4


def generate_recording(
    folder: PathLike, yard: Yard, seconds: float, late: Mapping[str, float] | None = None, videos: bool = True
) -> None:
    """Write ``labels.csv``, ``detections.csv`` and, for each camera, a video.

    Cameras may start so many seconds ``late``.
    """
    folder, rig, rng = Path(folder), yard.rig(), stream(yard.seed, "detector")
    starts = {name: round((late or {}).get(name, 0) * yard.frame_rate) for name in rig}
    responses = {name: random_response(stream(yard.seed, f"response {name}")) for name in rig}
    labels, detections = [], []
    with ExitStack() as stack:
        filmed = rig if videos else {}
        writers = {
            name: stack.enter_context(video_writer(folder / f"{name}.mp4", yard.size, yard.frame_rate))
            for name in filmed
        }
        floors = {name: _floor(yard, camera) for name, camera in filmed.items()}
        for moment, sights in enumerate(islice(yard.sights(), round(seconds * yard.frame_rate))):
            for name, sight in sights.items():
                if (frame := moment - starts[name]) < 0:
                    continue
                true_boxes = yard.clipped(sight.boxes).round(1).tolist()
                labels += [
                    (frame, name, *box, own)
                    for box, own in zip(true_boxes, sight.identities.tolist(), strict=True)
                ]
                boxes, scores, _ = yard.detect(sight, rng)
                detections += [
                    (frame, name, *box, score)
                    for box, score in zip(boxes.tolist(), scores.tolist(), strict=True)
                ]
                if videos:
                    writers[name](
                        cv2.transform(
                            _drawn(yard, floors[name], sight, moment / yard.frame_rate), responses[name]
                        )
                    )
    write_table(folder / "labels.csv", ["scene", "camera", *BOX_COLUMNS, "identity"], labels)
    write_table(folder / "detections.csv", ["scene", "camera", *BOX_COLUMNS, "score"], detections)


def _floor(yard: Yard, camera: Camera) -> np.ndarray:
    """The empty view: tiles of a metre on a lawn."""
    rng, reach = stream(yard.seed, "tiles"), int(1.4 * yard.radius)
    image = np.full((*yard.size[::-1], 3), (104, 128, 92), np.uint8)
    for x, y in product(range(-reach, reach), repeat=2):
        corners = (
            np.array([[x, y, 0, 1], [x + 1, y, 0, 1], [x + 1, y + 1, 0, 1], [x, y + 1, 0, 1]])
            @ camera.projection.T
        )
        shade = 170 + 14 * ((x + y) % 2) + rng.uniform(-6, 6)
        if corners[:, 2].min() > 0.5:
            _fill(image, corners[:, :2] / corners[:, 2:], (shade, shade - 5, shade - 14))
    return image


def _drawn(yard: Yard, floor: np.ndarray, sight: Sight, time: float) -> np.ndarray:
    image, turn = floor.copy(), np.linspace(0, 2 * np.pi, 16, endpoint=False)
    circle = np.column_stack([np.cos(turn), np.sin(turn)])
    for identity, box in zip(sight.identities.tolist(), sight.boxes, strict=True):
        head, top, trousers = yard.clothes(identity)
        stride = 0.12 * np.sin(7 * time + identity)
        parts = [  # in shares of the box
            (circle * (0.48, 0.04) + (0.5, 0.96), (120, 118, 110)),
            ([(0.22, 0.5), (0.52, 0.5), (0.44 + stride, 0.97), (0.22 + stride, 0.97)], trousers),
            ([(0.48, 0.5), (0.78, 0.5), (0.78 - stride, 0.97), (0.56 - stride, 0.97)], trousers * 0.85),
            ([(0.25, 0.17), (0.75, 0.17), (0.9, 0.22), (0.97, 0.52), (0.03, 0.52), (0.1, 0.22)], top * 0.8),
            ([(0.24, 0.17), (0.76, 0.17), (0.79, 0.55), (0.21, 0.55)], top),
            (circle * (0.21, 0.08) + (0.5, 0.095), head),
        ]
        for outline, colour in parts:
            _fill(image, box[:2] + np.array(outline) * (box[2:] - box[:2]), colour)
    return image


def _fill(image: np.ndarray, outline: np.ndarray, colour: object) -> None:
    points = np.round(outline * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.fillConvexPoly(image, points, np.asarray(colour, float).tolist(), cv2.LINE_AA, _SUBPIXEL_BITS)
