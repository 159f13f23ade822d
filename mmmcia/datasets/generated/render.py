"""A small depth-buffer renderer. Every face is flat, so one homography takes its texture to the image."""

from dataclasses import dataclass

import cv2
import numpy as np

from mmmcia.datasets.generated.rig import Station
from mmmcia.datasets.generated.stage import Stage

_NEAREST = 0.08  # metres; a face that comes closer to the camera's plane is left out
_GRAZING = 0.03  # the cosine below which a face is too near edge-on to draw
_LEAST_VISIBLE = 0.15  # the share of an object that must show for it to get a box
_SUBPIXEL_BITS = 4
_WARP = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: np.ndarray  # uint8 (H, W, 3) RGB
    owners: np.ndarray  # uint8 (H, W): 0 for the background, else the object's index plus one
    boxes: dict[int, list[int]]  # inclusive corners round what shows of each object that shows enough


def render(stage: Stage, station: Station, size: tuple[int, int]) -> Picture:
    """What one camera sees of the stage, at a width and height."""
    camera, faces = station.camera, stage.faces
    linear, offset = camera.projection[:, :3], camera.projection[:, 3]
    projected = faces.corners @ linear.T + offset
    sight = camera.centre - faces.corners[:, 0]
    facing = (sight * faces.normals).sum(axis=1) > _GRAZING * np.linalg.norm(sight, axis=1)
    drawn = np.flatnonzero(facing & (projected[..., 2].min(axis=1) > _NEAREST))
    outlines = projected[drawn, :, :2] / projected[drawn, :, 2:]
    starts = np.floor(outlines.min(axis=1)).clip(0, size).astype(int)
    ends = np.ceil(outlines.max(axis=1) + 1).clip(0, size).astype(int)

    # Each homography starts from the corner of its face's own window. It gives (u, v, 1) / depth.
    homographies = linear @ faces.frames[drawn]
    homographies[:, :, 2] += offset
    homographies[:, :2] -= starts[:, :, None] * homographies[:, 2:]
    polygons = np.round((outlines - starts[:, None]) * 2**_SUBPIXEL_BITS).astype(np.int32)
    owners = stage.owners[drawn]

    canvas = _background(stage, station, size)
    nearness = np.zeros(canvas.shape[:2], np.float32)
    numbers = np.zeros(canvas.shape[:2], np.uint8)
    steps = np.arange(max(size), dtype=np.float32)
    for owner, (left, top), (right, bottom), inverse, polygon, shade in zip(
        owners.tolist(),
        starts.tolist(),
        ends.tolist(),
        np.linalg.inv(homographies),
        polygons,
        stage.shades[drawn].tolist(),
        strict=True,
    ):
        width, height = right - left, bottom - top
        if not width or not height:
            continue
        per_x, per_y, at_corner = inverse[2].tolist()
        near = (steps[:height, None] * per_y + at_corner) + steps[:width] * per_x
        nearest = nearness[top:bottom, left:right]
        mask = np.zeros((height, width), np.uint8)
        cv2.fillConvexPoly(mask, polygon, (owner + 1,), cv2.LINE_8, _SUBPIXEL_BITS)
        mask *= near > nearest
        patch = cv2.warpPerspective(
            stage.textures[owner], inverse, (width, height), None, _WARP, cv2.BORDER_REPLICATE
        )
        cv2.copyTo(cv2.convertScaleAbs(patch, None, shade), mask, canvas[top:bottom, left:right])
        cv2.copyTo(mask, mask, numbers[top:bottom, left:right])
        cv2.copyTo(near, mask, nearest)

    pixels = cv2.GaussianBlur(cv2.transform(canvas, station.response * stage.tint), (3, 3), 0.6)
    return Picture(pixels, numbers, _visible_boxes(numbers, owners, outlines, starts, ends))


def _background(stage: Stage, station: Station, size: tuple[int, int]) -> np.ndarray:
    """The table and the floor round it, as uint8 (H, W, 3)."""
    projection = station.camera.projection
    homography = projection[:, :3] @ stage.table_frame
    homography[:, 2] += projection[:, 3]
    return cv2.warpPerspective(stage.table, homography, size, borderValue=stage.floor)


def _visible_boxes(
    numbers: np.ndarray, owners: np.ndarray, outlines: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> dict[int, list[int]]:
    """Box the pixels of each object, given the owner, outline and window of every face that was drawn."""
    x, y = outlines[..., 0], outlines[..., 1]
    areas = np.abs((x * np.roll(y, 1, axis=1) - y * np.roll(x, 1, axis=1)).sum(axis=1)) / 2
    objects, first = np.unique(owners, return_index=True)
    boxes = {}
    for index, area, (left, top), (right, bottom) in zip(
        objects.tolist(),
        np.add.reduceat(areas, first).tolist(),
        np.minimum.reduceat(starts, first).tolist(),
        np.maximum.reduceat(ends, first).tolist(),
        strict=True,
    ):
        shown = numbers[top:bottom, left:right] == index + 1
        if np.count_nonzero(shown) > _LEAST_VISIBLE * area:
            column, row, width, height = cv2.boundingRect(shown.view(np.uint8))
            if min(width, height) > 2:
                boxes[index] = [left + column, top + row, left + column + width - 1, top + row + height - 1]
    return boxes
