import numpy as np
import pytest

from mmmcia.utils.images import image_size
from mmmcia.visualization.plots import draw_plots, write_plots

SCORES = {
    "AP": 50.0,
    "by_angle": {"0-15": {"AP": 80, "normAP": 1}, "15-30": {"AP": None}, "30-45": {"AP": 40, "normAP": 0.5}},
    "by_duplication": {"SPS": {"AP": 90, "FPR-95": 2, "normAP": 1}, "SPD": {"AP": 45, "FPR-95": None}},
    "by_difficulty": {"easy": {"AP": 70, "SPS": {"AP": 75, "normAP": 1}, "SPD": {"AP": 60}}, "hard": None},
    "precision_recall": {"recall": [10, 100], "precision": [90, 30]},
    "CMC": [60, None, 80],
    "by_camera": {"$a^$": {"CGM": 55, "queries": 1200}, "北": {"CGM": None, "queries": None}},
}


def heights(axes):
    return [bar.get_height() for bar in axes.patches]


def test_plots_hold_the_scores_with_gaps_for_none():
    axes, nan = {key: figure.axes for key, figure in draw_plots(SCORES).items()}, np.nan
    same = np.testing.assert_array_equal
    same([panel.lines[0].get_ydata() for panel in axes["by_angle"]], [[80, nan, 40], [1, nan, 0.5]])
    same(heights(axes["by_duplication"][0]), [90, 45, 2, nan])
    same(heights(axes["by_difficulty"][1]), [75, nan, 60, nan])
    same(axes["precision_recall"][0].lines[0].get_xydata(), [[10, 90], [100, 30]])
    same(axes["CMC"][0].lines[0].get_xydata(), [[1, 60], [2, nan], [3, 80]])
    assert [label.get_text() for label in axes["by_camera"][0].get_xticklabels()] == [
        "$a^$ (1,200)",
        "\\u5317",
    ]


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
def test_one_file_is_written_for_each_key_that_is_there(tmp_path):
    paths = write_plots(tmp_path / "plots", SCORES)
    assert [path.stem for path in paths] == list(SCORES)[1:]
    assert all(image_size(path)[0] > 500 for path in paths)
    assert write_plots(tmp_path, {"AP": 1.0, "CMC": [], "by_angle": None}) == []
    undefined = {"by_angle": {"0-15": None}, "by_duplication": {"SPS": {"AP": None}}}
    assert len(write_plots(tmp_path, undefined)) == 2
