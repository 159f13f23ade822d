"""The tracker's quick routines against slow, obvious ones."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal, multivariate_t

from mmmcia.tracking.appearance import Appearance
from mmmcia.tracking.colours import describe_colours
from mmmcia.tracking.densities import (
    DEGREES_OF_FREEDOM,
    entries,
    inverse_2d,
    quadratic_2d,
    student_density_2d,
)
from mmmcia.tracking.graph import match_log_odds
from mmmcia.tracking.ground import locate
from mmmcia.tracking.live import LiveTracks
from mmmcia.tracking.scores import LabelledImage, tracking_scores
from mmmcia.utils import groups

rng = np.random.default_rng(0)
ROOTS = rng.normal(size=(5, 2, 2))
COVARIANCES = ROOTS @ ROOTS.transpose(0, 2, 1) + 0.1 * np.eye(2)


def test_match_odds_are_those_of_all_matchings_enumerated():
    left, right, ratios = np.array([0, 0, 1, 1, 2]), np.array([0, 1, 1, 2, 2]), np.array([2, 1, 3, -1, 0.5])
    mass, total = np.zeros(5), 0.0
    for chosen in (list(own) for size in range(4) for own in combinations(range(5), size)):
        if len(set(left[chosen])) == len(set(right[chosen])) == len(chosen):
            total += np.exp(ratios[chosen].sum())
            mass[chosen] += np.exp(ratios[chosen].sum())
    assert match_log_odds(left, right, ratios) == pytest.approx(np.log(mass / (total - mass)))


def test_closed_forms_for_two_dimensions():
    points = rng.normal(size=(5, 2))
    expected = [
        multivariate_t(shape=c, df=DEGREES_OF_FREEDOM).pdf(p)
        for c, p in zip(COVARIANCES, points, strict=True)
    ]
    assert student_density_2d(*quadratic_2d(*points.T, *entries(COVARIANCES))) == pytest.approx(expected)
    assert inverse_2d(COVARIANCES) == pytest.approx(np.linalg.inv(COVARIANCES))


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), max_size=12))
def test_pairs_in_ranges_in_small_blocks(ranges):
    low, high = np.array(ranges, int).reshape(-1, 2).T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(groups, "_PAIRS_AT_ONCE", 5)
        found = [pair for i, j in groups.pairs_in_ranges(low, high) for pair in zip(i, j, strict=True)]
    assert found == [(i, j) for i, (start, stop) in enumerate(ranges) for j in range(start, stop)]


def test_the_information_update_is_the_textbook_kalman_update():
    tracks = LiveTracks.born(np.zeros(5, int), rng.normal(size=(5, 2)), 1.0, 1, 0)
    tracks.predict(0.5, 0.3, 3.0)
    state, covariance, points = tracks.state.copy(), tracks.covariance.copy(), rng.normal(size=(5, 2, 1))
    gain = covariance[:, :, :2] @ np.linalg.inv(covariance[:, :2, :2] + COVARIANCES)
    tracks.correct(np.linalg.inv(COVARIANCES), np.linalg.solve(COVARIANCES, points))
    assert tracks.state == pytest.approx(state + (gain @ (points - state[:, :2, None]))[..., 0])
    assert tracks.covariance == pytest.approx(covariance - gain @ covariance[:, :2])


def test_a_located_box_has_the_homography_s_point_and_derivatives():
    homography, box = (
        np.array([[[2, 0.1, -50], [0.2, -1, 300], [0.001, 0.02, -0.5]]]),
        np.array([90, 51, 109, 130.0]),
    )

    def located(shift):
        return locate(
            (box + np.tile(shift, 2))[None],
            np.zeros((1, 4), bool),
            homography,
            np.array([0.25]),
            lambda feet: feet,
        )

    x, y, w = homography[0] @ (99.5, 130, 1)
    assert located((0, 0)).points[0] == pytest.approx([x / w, y / w])
    slopes = [(located(shift).points - located((0, 0)).points)[0] / 1e-5 for shift in 1e-5 * np.eye(2)]
    assert located((0, 0)).axes[0] == pytest.approx(40 * np.transpose(slopes), rel=1e-4)  # its size is 40


def test_appearance_is_the_gaussian_likelihood_ratio_halved():
    appearance, means, looks = Appearance(np.zeros((1, 1)), np.eye(1), np.array([4.0])), [1.5, 2.0], 9.5
    spread = np.eye(2) * (4 + 0.1 + 1 / 10)
    same, different = (
        multivariate_normal(cov=spread + shared * (1 - np.eye(2))).logpdf(means) for shared in (4, 0)
    )
    sums = [np.array([mean * looks, looks]) for mean in means]
    assert appearance.log_ratio(*sums) == pytest.approx((same - different) / 2, rel=1e-4)


def test_appearance_learns_to_ignore_what_changes_along_a_track():
    labels = np.repeat(np.arange(12), 40)  # two tracks of each of six objects
    values = np.column_stack(
        [rng.normal(0, 0.1, (480, 3)) + rng.normal(size=(6, 3))[labels // 2], rng.normal(0, 2, 480)]
    )
    appearance = Appearance.fit(values, np.zeros(480, int), labels, np.ones(480))
    looks = appearance.sums(values, np.zeros(480, int), np.ones(480))[::40]  # one box of each
    ratios = appearance.log_ratio(looks[::2, None], looks[1::2])
    assert np.linalg.norm(values[::80, None] - values[40::80], axis=2).argmin(axis=1).tolist() != list(
        range(6)
    )
    assert ratios.argmax(axis=1).tolist() == list(range(6))


def test_colours_ignore_the_background_and_survive_boxes_off_the_image():
    image = np.zeros((100, 200, 3), np.uint8)
    image[:, 100:], image[10:90, 28:52], image[10:90, 128:152] = 255, (200, 30, 30), (200, 30, 30)
    colours = describe_colours(image, np.array([[20, 10, 59, 89], [120, 10, 159, 89], [190, 90, 300, 300.0]]))
    assert (colours[0] == colours[1]).all() and np.abs(colours[0] - colours[2]).max() > 3


def test_scores_need_one_id_in_all_cameras():
    pytest.importorskip("trackeval")
    box, name = np.array([[0, 0, 9, 9.0]]), np.array(["ann"])
    images = [LabelledImage(box, name, box, np.array([own])) for own in (1, 1, 1, 2)]
    images.append(LabelledImage(box, name, box[:0], np.zeros(0, int)))
    scores = tracking_scores(images)
    assert scores["IDF1"] == pytest.approx(200 * 3 / 9)
    assert scores["MOTA"] == pytest.approx(60)  # one miss and one switch in five
    assert scores["HOTA"] == pytest.approx(100 * np.sqrt(4 / 5 * (3 * 3 / 5 + 1 / 5) / 4))
