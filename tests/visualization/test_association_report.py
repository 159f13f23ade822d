import itertools
import shutil
from dataclasses import replace

import numpy as np
import pytest
from tables import rows_of, table_rows, write_rows
from visualization.pages import (
    ENTER,
    ESCAPE,
    RIGHT,
    TAB,
    click,
    facts,
    hand,
    is_in_sight,
    press,
    rectangles,
    text,
    values,
)

from mmmcia.datasets.readers.messytable import read_messytable
from mmmcia.structures import Scene, View
from mmmcia.utils.images import write_image
from mmmcia.visualization import page as pages
from mmmcia.visualization.report import write_association_report

MARKUP = "\"'></script><script>document.title = 'ran'</script><i>北 &amp; {{ 7 * 7 }}"


def show(screen, page, *arguments, **options):
    write_association_report(page, *arguments, **options)
    screen.get(page.as_uri())


def lit(screen):
    return [index for index, names in enumerate(values(screen, ".box", "className")) if "lit" in names]


def test_the_page_tells_what_the_result_table_does(screen, page, mmmcia, trained, scenes_root):
    rows = table_rows(read_messytable(scenes_root / "labels/test.json")[:2])
    rows = [rows[n] for n in np.random.default_rng(0).permutation(len(rows)) if rows[n]["camera"] in "123"]
    write_rows("boxes.csv", rows)
    mmmcia("associate", "boxes.csv", "--model", trained("association"), "--out", "ids.csv", "--report", page)
    screen.get(page.as_uri())
    expected = {
        f"row {number} · camera {row['camera']} · object {row['object_id']}": (
            row["scene"],
            float(row["confidence"]),
        )
        for number, row in enumerate(rows_of("ids.csv"), 2)
    }
    point_at_each = """return [...document.querySelectorAll(".box")].map((box) => {
        box.dispatchEvent(new Event("pointerover", {bubbles: true}));
        return document.querySelector("output").textContent; })"""
    found = {}
    for _ in range(2):
        for line in screen.execute_script(point_at_each):
            box, rest = line.split(" · confidence ")
            found[box] = text(screen, "#scene"), float(rest.split()[0])
        press(screen, "]")
    assert found == expected
    doubtful = sum(confidence < 0.9 for _, confidence in expected.values())
    figures = facts(screen, "#figures")
    assert (figures["boxes"], figures["doubtful boxes"]) == (str(len(rows)), str(doubtful))


def test_the_command_names_its_run_and_counts_the_labels_that_were_missed(screen, page, mmmcia, tmp_path):
    boxes = [{"x1": 100 * n, "y1": 10, "x2": 100 * n + 50, "y2": 90} for n in range(4)]
    labels = [
        {"scene": "s", "camera": camera, **box, "identity": f"id{number}"}
        for camera in "abcd"
        for number, box in enumerate(boxes)
    ]
    write_rows("labels.csv", labels)
    write_rows("found.csv", [{"scene": "s", "camera": camera, **boxes[0]} for camera in "abcd"])
    np.save("rows.npy", np.ones((4, 8)))
    inputs = tmp_path / "found.csv", "--embeddings", "rows.npy", "--labels", "labels.csv"
    mmmcia("associate", *inputs, "--out", "ids.csv", "--report", page)
    screen.get(page.as_uri())
    assert facts(screen, "#figures").items() > {"missed boxes": "12", "box recall": "25.0%"}.items()
    assert facts(screen, "#provenance").items() > {"input": "found.csv", "embeddings": "rows.npy"}.items()
    assert "model" not in facts(screen, "#provenance")


def test_pointer_and_keyboard_light_one_object_in_every_view(screen, page, make_scene):
    scene = make_scene("s", {"1": "ab", "2": "ba", "3": "b"})
    show(screen, page, [scene], [np.array([0, 1, 1, 0, 1])], [np.full(5, 0.95)])
    boxes, heading = screen.find_elements("css selector", ".box"), screen.find_element("id", "scene")
    hand(screen).move_to_element(boxes[1]).perform()
    assert lit(screen) == [1, 2, 4]
    assert text(screen, "output") == "camera 1 · object 1 · confidence 0.95 · label b"
    assert len(values(screen, "#crops canvas")) == 3
    hand(screen).move_to_element(heading).perform()
    assert lit(screen) == []
    hand(screen).click(boxes[1]).move_to_element(heading).perform()
    assert lit(screen) == [1, 2, 4]
    press(screen, ESCAPE)
    assert lit(screen) == []
    press(screen, RIGHT)
    assert lit(screen) == [0, 3]


def test_boxes_lie_on_their_pixels_and_a_box_inside_another_can_be_pointed_at(screen, page):
    boxes = np.array([[60.0, 30, 79, 49], [20, 10, 179, 89]])
    scene = Scene("s", (View("1", boxes, np.zeros((100, 200, 3), np.uint8)),))
    show(screen, page, [scene], [np.arange(2)], [np.ones(2)])
    image, inner, _ = rectangles(screen, "img, .box")
    np.testing.assert_allclose(
        (inner - image[[0, 1, 0, 1]]) * 200 / (image[2] - image[0]), [60, 30, 80, 50], atol=0.5
    )
    hand(screen).click(screen.find_element("css selector", ".box")).perform()
    assert lit(screen) == [0]


def test_each_of_2000_scenes_can_be_found_and_only_one_is_drawn(screen, page, make_scene):
    one = make_scene("", {"1": "ab", "2": "ab"}, labelled=False)
    scenes = [replace(one, name=f"Frame-{number}") for number in range(2000)]
    confidences = [np.full(4, 1 - number / 1e4) for number in range(2000)]
    show(screen, page, scenes, [np.array([0, 1, 0, 1])] * 2000, confidences)
    assert (text(screen, "#scene"), text(screen, "#extent")) == ("Frame-1999", "1 of 2,000")
    assert (len(values(screen, "#index option")), len(values(screen, ".box"))) == (2000, 4)
    press(screen, TAB * 5 + ENTER)
    assert text(screen, "#scene") == "Frame-1998"
    click(screen, "#order :last-child")
    assert text(screen, "#scene") == "Frame-0"
    click(screen, "#order :first-child")
    click(screen, "#index :last-child")
    assert (text(screen, "#scene"), text(screen, "#extent")) == ("Frame-0", "2,000 of 2,000")
    click(screen, "h1")
    press(screen, "/frame-12")
    assert (text(screen, "#scene"), text(screen, "#extent")) == ("Frame-12", "1 of 111")
    press(screen, "x")
    assert (text(screen, "#extent"), values(screen, ".box")) == ("none found", [])


def test_doubtful_boxes_stand_out_and_lead_from_one_to_the_next(screen, page, make_scene):
    cameras = dict.fromkeys("123456789", "ab")
    scenes = [make_scene(name, cameras, labelled=False) for name in ("one", "sure", "two")]
    confidences = np.full((3, 18), 0.96)
    confidences[0, 0], confidences[2, 17], confidences[2, 2] = 0.6, 0.28, 0.5
    rows = list(np.arange(54).reshape(3, 18))
    show(screen, page, scenes, [np.tile([0, 1], 9)] * 3, list(confidences), rows=rows)
    styles = [b.value_of_css_property("border-top-style") for b in screen.find_elements("class name", "box")]
    assert styles == ["dashed" if index in (2, 17) else "solid" for index in range(18)]
    assert values(screen, ".tag.doubtful") == ["0? 0.50", "1? 0.28"]
    assert values(screen, "td") == ["55", "9", "1", "0.28", "doubtful", "40", "2", "0", "0.5", "doubtful"]
    assert min(right - left for left, _, right, _ in rectangles(screen, ".frame")) >= 300
    for key, scene, start in [
        ("n", "two", "row 55 · camera 9 · object 1 · confidence 0.28"),
        ("n", "two", "row 40"),
        ("n", "one", "row 2 "),
        ("p", "two", "row 40"),
    ]:
        press(screen, key)
        assert text(screen, "#scene") == scene and text(screen, "output").startswith(start)
        assert all(is_in_sight(screen, part) for part in (".box.current", "output", "#next", "#next-box"))
    click(screen, "#next-box")
    click(screen, "#next-box")
    assert text(screen, "output") == "No more boxes to check."


def test_missed_and_false_boxes_count(screen, page, make_scene):
    labels = [make_scene(name, dict.fromkeys("1234", "abcd")) for name in ("right", "swap", "blind")]
    found = [make_scene(name, dict.fromkeys("1234", "abcd"), labelled=False) for name in ("right", "swap")]
    found.append(make_scene("blind", dict.fromkeys("1234", "a"), labelled=False))
    labels.append(make_scene("ghost", {"1": "a", "2": "a", "3": "", "4": ""}))
    found.append(make_scene("ghost", dict.fromkeys("1234", "a"), labelled=False))
    right = np.tile(np.arange(4), 4)
    ids = [right, np.r_[1, 0, right[2:]], np.zeros(4, int), np.array([0, 0, 0, 1])]
    show(screen, page, found, ids, [np.ones(len(each)) for each in ids], labels=labels)
    index = ["blind · 12 missed", "swap · 2 wrong", "ghost · 1 wrong", "right · nothing to check"]
    assert values(screen, "#index option") == index
    assert len(rectangles(screen, ".box.missed")) == len(values(screen, "tbody tr")) == 12
    figures = facts(screen, "#figures")
    assert (figures["wrong boxes"], figures["missed boxes"]) == ("3", "12")
    press(screen, "]")
    assert values(screen, ".tag.mistake") == ["1→0", "0→1"]


def test_tags_stay_in_the_frame_and_off_each_other(screen, page):
    corners = [[0, 0, 9, 9], [1910, 0, 1919, 9], [1900, 1070, 1990, 1100], *[[800, 500, 860, 640]] * 6]
    view = View("1", np.array(corners, float), np.zeros((1080, 1920, 3), np.uint8))
    show(screen, page, [Scene("s", (view,))], [np.arange(100, 109)], [np.full(9, 0.5)])
    (frame,), tags = rectangles(screen, ".frame"), rectangles(screen, ".tag")
    assert len(tags) == 9 and (tags[:, :2] >= frame[:2]).all() and (tags[:, 2:] <= frame[2:]).all()
    assert all((a[:2] >= b[2:]).any() or (b[:2] >= a[2:]).any() for a, b in itertools.combinations(tags, 2))


def test_names_stay_text_figures_have_units_and_the_page_stands_alone(screen, page, make_scene):
    scores = {MARKUP: 12.34, "pairs": 1000, "AP": None, "by_angle": {"0-15": {}}, "geometry": "a rig"}
    scene = make_scene(MARKUP, {MARKUP: [MARKUP], "\udcff": ""})
    show(screen, page, [scene], [np.zeros(1, int)], [np.zeros(1)], scores, provenance={"input": MARKUP})
    press(screen, "n")
    assert screen.title == "Association report" and not values(screen, "i")
    assert text(screen, "#scene") == text(screen, "figure:first-child .camera") == MARKUP
    assert f"label {MARKUP}" in text(screen, "output")
    assert facts(screen, "#figures").items() >= {MARKUP: "12.3%", "pairs": "1,000", "AP": "–"}.items()
    assert facts(screen, "#provenance").items() >= {"input": MARKUP, "geometry": "a rig"}.items()
    assert [source[:11] for source in values(screen, "[src], [href]", "src")] == ["data:image/"] * 2


def test_a_missing_image_leaves_its_boxes_and_the_other_views(screen, page, tmp_path):
    write_image(tmp_path / "here.jpg", np.zeros((50, 100, 3), np.uint8))
    box, images = np.array([[0.0, 0, 49, 24]]), [tmp_path / "gone.jpg", tmp_path / "here.jpg", None]
    views = tuple(View(str(number), box, image, (100, 50)) for number, image in enumerate(images))
    show(screen, page, [Scene("s", views)], [np.zeros(3, int)], [np.ones(3)])
    assert values(screen, ".absent") == ["image missing or unreadable", ""]
    assert values(screen, ".file") == ["gone.jpg", "here.jpg"]
    sizes = np.diff(rectangles(screen, ".box").reshape(3, 2, 2), axis=1)
    np.testing.assert_allclose(sizes, [sizes[1]] * 3, atol=1)
    assert str(tmp_path) not in page.read_text("utf-8")


@pytest.mark.parametrize(("moved", "width"), [(False, 400), (True, 100)])
def test_many_pictures_shrink_and_the_originals_show_where_they_can(browser, page, monkeypatch, moved, width):
    monkeypatch.setattr(pages, "SHARP_PICTURES", 1)
    monkeypatch.setattr(pages, "PIXEL_BUDGET", 2 * 100**2)
    images = [page.parent / "frames #1" / f"{name}%.png" for name in "ab"]
    for image in images:
        write_image(image, np.zeros((200, 400, 3), np.uint8))
    scene = Scene("s", tuple(View(image.stem, np.empty((0, 4)), image) for image in images))
    write_association_report(page, [scene], [np.empty(0, int)], [np.empty(0)])
    if moved:
        shutil.rmtree(images[0].parent)
    browser.get(page.as_uri())
    from selenium.webdriver.support.wait import WebDriverWait

    WebDriverWait(browser, 10, 0.05).until(lambda _: values(browser, "img", "naturalWidth") == [400, width])


def test_no_scenes_give_a_page_that_says_so(screen, page):
    show(screen, page, [], [], [])
    press(screen, "n]" + RIGHT)
    assert (facts(screen, "#figures"), text(screen, "#extent")) == ({"scenes": "0"}, "none found")
