"""A box's colours, stripe by stripe: appearance at almost no cost, with no model."""

import cv2
import numpy as np

_STRIPES, _ROWS, _COLUMNS = 8, 4, 6
WIDTH = 5 * _STRIPES


def describe_colours(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(n, `WIDTH`) float32 for boxes in a uint8 RGB image.

    Each stripe of the box's middle half gives the quartiles of its log lightness and its median chroma; all
    are 0 for a middle grey.
    """
    if not len(boxes):
        return np.zeros((0, WIDTH), np.float32)
    middles = boxes + (boxes[:, 2:3] - boxes[:, :1]) * np.array([0.25, 0, -0.25, 0])
    corners = np.clip(np.round(middles), 0, np.tile(image.shape[1::-1], 2) - 1).astype(int)
    size = _COLUMNS, _STRIPES * _ROWS
    patches = [
        cv2.resize(image[y1 : y2 + 1, x1 : x2 + 1], size, interpolation=cv2.INTER_AREA)
        for x1, y1, x2, y2 in corners
    ]
    lab = cv2.cvtColor(np.concatenate(patches), cv2.COLOR_RGB2Lab).reshape(len(boxes), _STRIPES, -1, 3)
    ordered, quarter = np.sort(lab, axis=2).astype(np.float32), _ROWS * _COLUMNS // 4
    lightness = np.log(ordered[:, :, quarter::quarter, 0] + 10) - np.log(128)
    chroma = (ordered[:, :, 2 * quarter, 1:] - 128) / 10
    return np.concatenate([lightness, chroma], axis=2).reshape(len(boxes), WIDTH)
