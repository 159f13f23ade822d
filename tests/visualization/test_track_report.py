"""The tracking report in a browser, and the video's pictures."""

from dataclasses import replace

import numpy as np
import pytest

from mmmcia.apis import track
from mmmcia.datasets.readers.footage import open_footage
from mmmcia.structures.tracks import JOIN
from mmmcia.visualization.drawing import object_colour
from mmmcia.visualization.track_report import write_track_report
from mmmcia.visualization.track_video import Movie

NAME = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def tracked(recording):
    videos = [recording / "cam1.mp4", recording / "cam2.mp4"]
    return track(videos, boxes=recording / "detections.csv"), open_footage(videos, 10)


def test_a_doubtful_join_leads_to_its_track_and_moment(tracked, page, screen):
    tracks, footage = tracked
    own = np.flatnonzero((tracks.records["track_id"] == 2) & ~tracks.records["added"])
    joins = np.array([(own[100], own[90], 0.6), (own[10], own[12], 0.99)], JOIN)
    write_track_report(page, replace(tracks, joins=joins, classes=(NAME,)), footage, {"sources": NAME})
    screen.get(page.as_uri())

    def find(selector):
        return screen.find_elements("css selector", selector)

    (join,), cards = find(".join"), find(".track")
    assert "Track 2: 60%" in join.text and len(find(".join img")) == 2
    assert len(cards) == 5 and NAME in cards[0].text and len(find(".track img")) == 40
    before = screen.execute_script("return document.querySelector('canvas').toDataURL()")
    screen.execute_script("arguments[0].click()", join)
    assert find("#clock")[0].text == f"{tracks.records['time'][own[100]]:.1f} s"
    assert [card.get_attribute("data-id") for card in find(".chosen")] == ["2"]
    assert screen.execute_script("return document.querySelector('canvas').toDataURL()") != before
    find("#find")[0].send_keys("3")
    assert [card.get_attribute("data-id") for card in find(".track")] == ["3"]


def test_a_picture_shows_each_track_in_the_views_and_on_the_map(tracked):
    movie = Movie(*tracked)
    assert movie.picture(0.0)[-100:-20, 20:600].std(axis=(0, 1)).max() == 0  # cam2 has yet to start
    picture = movie.picture(7.0)
    half = picture.shape[0] // 2
    for part in (picture[:half, :646], picture[half:, :646], picture[:, 652:]):
        assert sum((part == object_colour(own)).all(axis=2).any() for own in range(5)) >= 4
