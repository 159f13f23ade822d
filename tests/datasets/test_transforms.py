import numpy as np
import pytest
from PIL import Image

from mmmcia.datasets.augmentation import RandomErasing
from mmmcia.datasets.patches import load_patches, whole_view
from mmmcia.datasets.transforms import JointPatchGeneration, clip_boxes, zoomed_windows
from mmmcia.structures import View
from mmmcia.utils.errors import InputError

IMAGE = np.random.default_rng(0).integers(256, size=(90, 160, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("box", "zoom_out", "window"),
    [
        ((40, 30, 61, 50), 1, (40, 30, 62, 51)),
        ((40, 30, 61, 50), 2, (29, 20, 72, 61)),  # a margin of 10.5 is truncated
        ((-20, 70, 30, 200), 2, (0, 60, 46, 90)),  # the box is clipped first, and nothing is padded
    ],
)
def test_windows_by_hand(box, zoom_out, window):
    assert (
        tuple(zoomed_windows(clip_boxes(np.array([box], float), (160, 90)), (160, 90), zoom_out)[0]) == window
    )


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [16, (64, 48)])
def test_a_patch_is_pillows_antialiased_resize(interpolation, size):
    transform = JointPatchGeneration(size, 2, interpolation)
    patch = transform({"img": IMAGE, "box": (40, 30, 61, 50)})["img"]
    resized = Image.fromarray(IMAGE[20:61, 29:72]).resize(
        transform.size[::-1], Image.Resampling[interpolation.upper()]
    )
    assert np.abs(patch.astype(int) - np.asarray(resized)).max() <= 2


@pytest.mark.parametrize("key", ["bbox", "gt_bboxes"])
def test_a_stock_pipelines_box_is_zoomed_out(key):
    transform, box = JointPatchGeneration((41, 43), 2), np.float32([[40, 30, 61, 50]])
    assert np.array_equal(transform({"img": IMAGE, key: box})["img"], IMAGE[20:61, 29:72])
    with pytest.raises(InputError, match="one box"):
        transform({"img": IMAGE, key: box.repeat(2, 0)})


def test_a_box_that_an_earlier_transform_left_behind_is_refused():
    with pytest.raises(InputError, match="right after loading"):
        JointPatchGeneration()({"img": IMAGE, "bbox": (40, 30, 61, 50), "ori_shape": (180, 320)})


def test_each_image_is_decoded_once_and_an_empty_view_not_at_all(monkeypatch):
    read = []
    monkeypatch.setattr("mmmcia.datasets.patches.read_image", lambda image: read.append(image) or IMAGE)
    views = [
        View("a", np.array([[0.0, 0, 9, 9]] * 3), "a.jpg"),
        View("b", np.empty((0, 4)), "b.jpg"),
        whole_view("c.jpg"),
    ]
    patches, sample = load_patches(views, JointPatchGeneration(8))
    assert sorted(read) == ["a.jpg", "c.jpg"] and patches.shape == (4, 8, 8, 3)
    assert sample.camera.tolist() == ["a", "a", "a", ""] and sample.box[3].tolist() == [0, 0, 159, 89]


def test_erasing_covers_2_to_40_percent_half_of_the_time():
    np.random.seed(0)  # noqa: NPY002
    black = np.zeros((100, 100, 3), np.uint8)
    shares = np.array([RandomErasing()({"img": black})["img"].any(2).mean() for _ in range(400)])
    erased = shares[shares > 0]
    assert 170 < len(erased) < 230 and 0.018 < erased.min() < 0.04 and 0.36 < erased.max() < 0.41
    assert not black.any()
