"""What a GPU does to a whole batch at once, against the same work done one crop at a time."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance
from scipy.ndimage import gaussian_filter, map_coordinates
from support import HAS_GPU

from mmmcia.datasets import resizing
from mmmcia.datasets.augmentation import (
    BatchAffine,
    BatchBlur,
    BatchColorJitter,
    BatchFlip,
    BatchGamma,
    BatchOcclusion,
    BatchShift,
    RandomErasing,
)
from mmmcia.datasets.facts import patch_size_for
from mmmcia.datasets.patches import LeftToDevice, load_patches, whole_view
from mmmcia.datasets.transforms import JointPatchGeneration
from mmmcia.structures import View
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import write_image

DEVICE = torch.device("cuda" if HAS_GPU else "cpu")


def noise(rng, height, width):
    return rng.integers(256, size=(height, width, 3), dtype=np.uint8)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("seed", range(4))
def test_windows_cut_together_are_those_cut_one_by_one(seed, interpolation, monkeypatch):
    monkeypatch.setattr(resizing, "_WASTE", 2000)  # several runs
    rng, views = np.random.default_rng(seed), []
    for count in (7, 0, 12, 1):
        height, width = rng.integers(2, 300, 2)
        corners = rng.uniform(-5, [width - 1, height - 1], (count, 2))
        boxes = np.hstack([corners, corners + 5 + rng.exponential(40, (count, 2))])
        views.append(View("a", boxes, noise(rng, height, width)))
    views.append(whole_view(noise(rng, 1, 1)))
    patch = JointPatchGeneration(rng.integers(8, 70, 2).tolist(), 1 + seed / 3, interpolation)
    (expected, place), (uncut, same_place) = (
        load_patches(views, patch, LeftToDevice(cutting)) for cutting in (False, True)
    )
    gaps = (uncut.cut(DEVICE).cpu().int() - expected).abs()
    assert (
        gaps.max() <= 1 and gaps.float().mean() < 1e-3
    )  # a float's sum can fall on the other side of a half
    assert np.array_equal(place.box, same_place.box)


def test_no_boxes_give_no_patches():
    uncut, _ = load_patches([], JointPatchGeneration(8), LeftToDevice(True))
    assert uncut.cut(DEVICE).shape == (0, 8, 8, 3)


def test_only_large_ordinary_jpegs_are_left_encoded_and_a_damaged_one_is_named():
    rng = np.random.default_rng(0)
    picture = Image.fromarray(noise(rng, 6, 8)).resize((640, 480), Image.Resampling.BICUBIC)
    turned = Image.Exif()
    turned[0x0112] = 6
    kinds = {
        "plain.jpg": {},
        "turned.jpg": {"exif": turned},
        "lossless.png": {},
        "full.jpg": {"subsampling": 0},
    }
    for name, options in kinds.items():
        picture.save(name, **options)
    picture.resize((64, 48)).save("small.jpg")
    views = [
        View("a", np.array([[5.0, 9, 40, 44], [20, 0, 400, 400]]), Path(n)) for n in (*kinds, "small.jpg")
    ]
    patch, left = JointPatchGeneration(32), LeftToDevice(True, True)
    uncut, _ = load_patches(views, patch, left)
    assert uncut.jpeg_lengths == [Path(name).stat().st_size for name in ("plain.jpg", "full.jpg")]
    assert (uncut.cut(DEVICE).cpu().int() - load_patches(views, patch)[0]).abs().float().mean() < 0.5
    Path("plain.jpg").write_bytes(Path("plain.jpg").read_bytes()[:4000])
    with pytest.raises(InputError, match=r"plain\.jpg.*cut off"):
        load_patches(views, patch, left)


def flipped(patch, mirror):
    return patch[:, ::-1] if mirror else patch


def shifted(patch, top, left):
    return np.pad(patch, ((3, 3), (3, 3), (0, 0)))[int(top) :, int(left) :][:20, :14]


def warped(patch, *matrix):
    to_pixels = np.array([[7, 0, 6.5], [0, 10, 9.5], [0, 0, 1]])
    source = to_pixels @ np.reshape([*matrix, 0, 0, 1], (3, 3)) @ np.linalg.inv(to_pixels)
    y, x = np.mgrid[:20, :14]
    places = np.tensordot(source, [x, y, np.ones_like(x)], 1)[[1, 0]]
    return np.dstack([map_coordinates(patch[..., c] / 1, places, order=1, mode="nearest") for c in range(3)])


def erased(patch, *drawn):
    top, left, bottom, right, *colour = map(int, drawn)
    patch = patch.copy()
    patch[top:bottom, left:right] = colour
    return patch


def jittered(patch, brightness, contrast, saturation, *tint):
    image = Image.fromarray((patch * np.multiply(brightness, tint)).clip(0, 255).round().astype(np.uint8))
    return np.asarray(ImageEnhance.Color(ImageEnhance.Contrast(image).enhance(contrast)).enhance(saturation))


def toned(patch, gamma):
    return 255 * (patch / 255) ** gamma


def blurred(patch, sigma):
    """Only the patch's own pixels count, so that its edge does not darken."""
    sums, weights = (
        gaussian_filter(x, (sigma, sigma, 0), mode="constant", truncate=8)
        for x in (patch / 1, np.ones(patch.shape))
    )
    return sums / weights


@pytest.mark.parametrize(
    ("transform", "plain", "tolerance"),
    [
        (BatchFlip(), flipped, 0),
        (BatchShift(3), shifted, 0),
        (BatchAffine(), warped, 0.51),
        (BatchGamma(), toned, 0.51),
        (BatchBlur(sigma=0.2), blurred, 0.51),
        (RandomErasing(), erased, 0),
        (BatchColorJitter(0.3, 0.3, 0.3, 0.1), jittered, 3),  # Pillow rounds down after each step
    ],
)
def test_a_batch_is_augmented_as_each_crop_would_be(transform, plain, tolerance):
    rng = np.random.default_rng(0)
    patches = np.stack([noise(rng, 20, 14) for _ in range(30)])
    drawn = np.array([transform.draw(rng, 20, 14) for _ in patches], np.float32)
    found = (
        transform.apply(torch.from_numpy(patches).to(DEVICE), torch.from_numpy(drawn).to(DEVICE))
        .cpu()
        .numpy()
    )
    expected = np.stack(
        [plain(patch, *numbers) for patch, numbers in zip(patches, drawn.tolist(), strict=True)]
    )
    assert np.abs(found.astype(int) - expected).max() <= tolerance and (found != patches).any()


def test_blurred_white_stays_white_under_autocast():
    white = torch.full((200, 20, 14, 3), 255, dtype=torch.uint8, device=DEVICE)
    with torch.autocast(DEVICE.type, torch.bfloat16):
        found = BatchBlur().apply(white, torch.linspace(0, 4, 200, device=DEVICE)[:, None])
    assert found.min() >= 253


def test_an_occluder_is_the_patch_half_a_batch_away_pasted_beside_and_below():
    rng, transform = np.random.default_rng(0), BatchOcclusion()
    patches = np.stack([noise(rng, 20, 14) for _ in range(60)])
    drawn = np.array([transform.draw(rng, 20, 14) for _ in patches])
    found = transform.apply(torch.from_numpy(patches).to(DEVICE), torch.from_numpy(drawn).float().to(DEVICE))
    for index, (down, right) in enumerate(drawn.tolist()):
        expected = Image.fromarray(patches[index])
        expected.paste(Image.fromarray(patches[index - 30]), (right, down))
        assert np.array_equal(found[index].cpu(), expected)
    hidden = (found.cpu().numpy() != patches).any(3).mean((1, 2))
    assert 0.3 < (hidden > 0).mean() < 0.7 and hidden.max() < 0.6 and drawn[hidden > 0, 1].min() < 0


def test_every_shift_is_drawn():
    rng = np.random.default_rng(0)
    assert len({tuple(BatchShift(2).draw(rng, 9, 9)) for _ in range(500)}) == 25


@pytest.mark.parametrize(
    ("crop", "size"), [((128, 64), (140, 70)), ((30, 30), (98, 98)), ((20, 160), (28, 280))]
)
def test_the_patch_takes_the_median_crops_shape(crop, size):
    for number, shape in enumerate([crop, crop, crop, (5, 200), (200, 5)]):
        write_image(f"{number}.png", np.full((*shape, 3), number, np.uint8))
    Path("t.csv").write_text(
        "image,identity,split\n" + "".join(f"{n}.png,{n},train\n" for n in range(5)) + ""
    )
    write_image("v.png", np.full((9, 9, 3), 9, np.uint8))
    with Path("t.csv").open("a") as file:
        file.write("v.png,v,val\n")
    assert patch_size_for(dict(type="mmmcia.CropDataset", data_root="t.csv", split="train"), 50, 14) == size
