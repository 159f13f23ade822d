import itertools

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.spatial import ConvexHull

from mmmcia.datasets.generated.arrangement import DIFFICULTIES, arrange, choose_products
from mmmcia.datasets.generated.products import catalogue
from mmmcia.datasets.generated.render import render
from mmmcia.datasets.generated.rig import intrinsics, set_up
from mmmcia.datasets.generated.scenes import compose
from mmmcia.datasets.generated.shapes import FORMS, build_solid

SIZE = (960, 540)


@pytest.fixture(scope="module")
def products():
    return catalogue(0, tile=16)


def cast_rays(stage, camera, pixels):
    """The number of the first object that each pixel's ray meets, or 0, by testing every face."""
    rays = np.column_stack([pixels, np.ones(len(pixels))]) @ np.linalg.inv(camera.projection[:, :3]).T
    depths, numbers = np.full(len(pixels), np.inf), np.zeros(len(pixels), int)
    for corners, normal, owner in zip(stage.faces.corners, stage.faces.normals, stage.owners, strict=True):
        depth = (corners[0] - camera.centre) @ normal / (rays @ normal)
        points = camera.centre + depth[:, None] * rays
        inwards = np.cross(normal, np.roll(corners, -1, axis=0) - corners)
        sides = points @ inwards.T - (corners * inwards).sum(axis=1)
        hit = ((sides >= 0).all(axis=1) | (sides <= 0).all(axis=1)) & (depth > 0) & (depth < depths)
        depths[hit], numbers[hit] = depth[hit], owner + 1
    return numbers


@pytest.mark.parametrize("index", [0, 3, 6])
def test_pixels_and_boxes_agree_with_ray_casting(products, index):
    rng = np.random.default_rng(index)
    _, stage = compose(rng, products, "hard", SIZE)
    station = set_up(rng, intrinsics(0, SIZE))[index]
    picture = render(stage, station, SIZE)
    pixels = rng.integers(1, np.subtract(SIZE, 1), (3000, 2))
    expected = cast_rays(stage, station.camera, pixels)
    around = [picture.owners[pixels[:, 1] + y, pixels[:, 0] + x] for x in (-1, 0, 1) for y in (-1, 0, 1)]
    assert (expected > 0).mean() > 0.1
    assert (around[4] == expected).mean() > 0.98
    assert (np.array(around) == expected).any(axis=0).mean() > 0.999  # the rest lie on outlines
    assert len(picture.boxes) > 10
    for number, box in picture.boxes.items():
        rows, columns = np.nonzero(picture.owners == number + 1)
        assert box == [columns.min(), rows.min(), columns.max(), rows.max()]


@pytest.mark.parametrize("form", list(dict.fromkeys(FORMS)))
def test_faces_point_outwards_and_show_their_own_part_of_the_texture(form):
    solid = build_solid(form, np.array([0.08, 0.05 if form.sides == 4 else 0.08, 0.12]))
    assert (((solid.corners.mean(axis=1) - (0, 0, 0.06)) * solid.normals).sum(axis=1) > 0).all()
    spans = [(0, 4)] * (len(solid.frames) - 2) + [(4, 5), (5, 6)]
    for corners, frame, (first, last) in zip(solid.corners, solid.frames, spans, strict=True):
        uv = np.linalg.lstsq(frame[:, :2], (corners - frame[:, 2]).T, rcond=None)[0].T
        np.testing.assert_allclose(uv @ frame[:, :2].T + frame[:, 2], corners, atol=1e-3)
        assert (uv > (first - 0.02, -0.02)).all() and (uv < (last + 0.02, 1.02)).all()


def test_objects_are_stacked_and_never_intersect(products):
    rng = np.random.default_rng(1)
    chosen = choose_products(rng, products, DIFFICULTIES["hard"])
    solids = arrange(rng, [products[index] for index in chosen], DIFFICULTIES["hard"])
    hulls = [ConvexHull(solid.corners.reshape(-1, 3)) for solid in solids]
    bottoms = np.array([hull.min_bound[2] for hull in hulls])
    tops = np.array([0, *(hull.max_bound[2] for hull in hulls)])
    assert 0.15 < (bottoms > 0.01).mean() < 0.6
    assert np.abs(bottoms[:, None] - tops).min(axis=1).max() < 1e-6
    for a, b in itertools.combinations(hulls, 2):
        if (a.min_bound < b.max_bound).all() and (b.min_bound < a.max_bound).all():
            planes = np.concatenate([a.equations, b.equations])
            inside_both = linprog(np.zeros(3), planes[:, :3], -planes[:, 3] - 1e-4, bounds=(None, None))
            assert not inside_both.success


def test_catalogue_has_120_distinct_products_in_42_classes_of_look_alikes(products):
    classes = np.array([product.cls for product in products])
    assert (len(products), len(set(classes)), np.bincount(classes).min()) == (120, 42, 2)
    textures = np.array([product.texture.ravel()[::5] for product in products], np.float32)
    distances = np.array([np.abs(textures - texture).mean(axis=1) for texture in textures])
    same = classes[:, None] == classes
    within = distances[same & ~np.eye(120, dtype=bool)]
    assert within.min() > 0
    assert np.median(within) < np.median(distances[~same]) / 2
