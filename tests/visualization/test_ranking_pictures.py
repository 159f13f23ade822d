import numpy as np
import pytest

from mmmcia.utils.errors import InputError
from mmmcia.visualization.drawing import INK, RIGHT, WRONG
from mmmcia.visualization.rankings import Ranking, draw_crops, draw_ranking


def first_row(picture):
    """The frame's colour and the crop's index for each card of the top row."""
    return [
        (tuple(picture[7, x]), (int(picture[74, x, 2]) - 100) // 5) for x in range(74, picture.shape[1], 142)
    ]


def test_results_are_in_order_and_framed_by_their_verdict(make_crops):
    crops = make_crops(["a", "b", "a", ""])
    indices, matched = np.array([[1, 2, 3, -1]]), np.array([[False, True, False, False]])
    arguments = crops.select(slice(1)), crops, indices, np.array([[0.9, 0.8, 0.7, np.nan]])
    assert first_row(draw_ranking(Ranking(*arguments, matched), 0)) == [
        (INK, 0),
        (WRONG, 1),
        (RIGHT, 2),
        (INK, 3),
    ]
    assert first_row(draw_ranking(Ranking(*arguments), 0)) == [(INK, index) for index in range(4)]


def test_an_empty_gallery_leaves_the_query_alone(make_crops):
    ranking = Ranking(make_crops("a"), make_crops(""), np.full((1, 3), -1), np.zeros((1, 3)))
    assert ranking.results(0) == []
    assert first_row(draw_ranking(ranking, 0))[0] == (INK, 0)


def test_arrays_must_have_a_row_for_each_query(make_crops):
    with pytest.raises(ValueError, match="2 queries"):
        Ranking(make_crops("ab"), make_crops("ab"), np.zeros((1, 2), int), np.zeros((1, 2)))


def test_the_contact_sheet_samples_from_first_to_last(make_crops):
    assert [index for _, index in first_row(draw_crops(make_crops("abcdefg"), limit=3))] == [0, 3, 6]
    assert draw_crops(make_crops("")).any()


def test_a_missing_image_is_named(make_crops, tmp_path):
    crops = make_crops("ab")
    (tmp_path / "1.png").unlink()
    with pytest.raises(InputError, match=r"1\.png"):
        draw_crops(crops)
