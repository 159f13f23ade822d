import numpy as np
import pytest

from mmmcia.structures import Crops, Scene, View
from mmmcia.utils.images import write_image


@pytest.fixture(scope="session")
def make_scene():
    """A scene from each camera's identities, with one row of boxes on a black 240×120 image."""

    def make(name, cameras, labelled=True):
        views = []
        for camera, identities in cameras.items():
            boxes = np.array([[10, 40, 49, 99]]) + np.arange(len(identities))[:, None] * (60.0, 0, 60, 0)
            labels = np.array(list(identities), str) if labelled else None
            views.append(View(camera, boxes, np.zeros((120, 240, 3), np.uint8), identities=labels))
        return Scene(name, tuple(views))

    return make


@pytest.fixture
def make_crops(tmp_path):
    """Crops of the given identities; crop i is a flat blue of 100 + 5i."""

    def make(identities, camera="1"):
        paths = [tmp_path / f"{index}.png" for index in range(len(identities))]
        for index, path in enumerate(paths):
            write_image(path, np.full((20, 30, 3), (0, 0, 100 + 5 * index), np.uint8))
        return Crops(np.array(paths, str), np.array(list(identities), str), np.full(len(paths), camera))

    return make
