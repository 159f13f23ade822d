import os
import shutil

import numpy as np
import pytest

from mmmcia.structures import Scene, View
from mmmcia.utils.errors import InputError
from mmmcia.visualization import report
from mmmcia.visualization.rankings import Ranking
from mmmcia.visualization.report import write_association_report, write_retrieval_report

MARKUP = "\"'><script>document.title = 'ran'</script><i>北 &amp; {{ 7 * 7 }}"
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1200,900"
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("needs chromium and chromedriver")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.arguments.extend([*FLAGS.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}"])
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root with its sandbox
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield started


@pytest.fixture
def page(tmp_path):
    return tmp_path / "report.html"


def values(browser, selector, field="textContent"):
    script = "return [...document.querySelectorAll(arguments[0])].map(element => element[arguments[1]])"
    return browser.execute_script(script, selector, field)


def test_pointer_and_keyboard_light_one_object_in_every_view_of_one_scene(browser, page, make_scene):
    from selenium.webdriver import ActionChains, Keys

    scenes = [make_scene(name, {"1": "ab", "2": "ba", "3": "b"}) for name in "st"]
    write_association_report(page, scenes, [np.array([0, 1, 1, 0, 1])] * 2, [np.full(5, 0.5)] * 2)
    browser.get(page.as_uri())
    boxes = browser.find_elements("css selector", ".box")

    def lit_after(action):
        action(ActionChains(browser, duration=0)).perform()
        return [index for index, names in enumerate(values(browser, ".box", "className")) if "lit" in names]

    heading = browser.find_element("css selector", "h1")
    assert lit_after(lambda hand: hand.move_to_element(boxes[1])) == [1, 2, 4]
    assert [box.value_of_css_property("opacity") for box in boxes[:3]] == ["0.15", "1", "1"]
    assert values(browser, "output") == ["· object 1, confidence 0.50, label b", ""]
    assert lit_after(lambda hand: hand.move_to_element(heading)) == []
    assert lit_after(lambda hand: hand.send_keys(Keys.TAB)) == [0, 3]
    assert lit_after(lambda hand: hand.click(boxes[2]).move_to_element(heading)) == [1, 2, 4]
    assert lit_after(lambda hand: hand.click(heading)) == []


def test_boxes_lie_on_their_pixels_and_a_box_inside_another_can_be_pointed_at(browser, page):
    boxes = np.array([[60.0, 30, 79, 49], [20, 10, 179, 89]])
    scene = Scene("s", (View("1", boxes, np.zeros((100, 200, 3), np.uint8)),))
    write_association_report(page, [scene], [np.arange(2)], [np.ones(2)])
    browser.get(page.as_uri())
    image, inner, _ = (element.rect for element in browser.find_elements("css selector", "img, .box"))
    found = [inner["x"] - image["x"], inner["y"] - image["y"], inner["width"], inner["height"]]
    np.testing.assert_allclose(np.array(found) * 200 / image["width"], [60, 30, 20, 20], atol=0.5)
    script = "return document.elementFromPoint(arguments[0], arguments[1]).dataset.object"
    assert browser.execute_script(script, inner["x"] + 30, inner["y"] + 30) == "0"


@pytest.mark.parametrize(("labelled", "expected"), [(True, ["two", "one"]), (False, ["unsure", "one"])])
def test_the_worst_scenes_come_first(browser, page, make_scene, monkeypatch, labelled, expected):
    monkeypatch.setattr(report, "MAX_SCENES", 2)
    answers = {"unsure": [0, 1, 0, 1], "one": [0, 1, 0, 2], "two": [0, 1, 2, 3], "empty": []}
    scenes = [
        make_scene(name, dict.fromkeys("12", "ab" * bool(ids)), labelled) for name, ids in answers.items()
    ]
    confidences = [np.full(4, 0.1), np.full(4, 0.5), np.full(4, 0.9), np.empty(0)]
    write_association_report(page, scenes, [np.array(ids, int) for ids in answers.values()], confidences)
    browser.get(page.as_uri())
    assert values(browser, "h2") == expected
    assert len(values(browser, ".box.mistake")) == 3 * labelled
    assert "2 of 4 (2 left out)" in values(browser, "#extent", "innerText")[0]


@pytest.mark.parametrize(("labelled", "expected"), [(True, "cbza"), (False, "czab")])
def test_the_worst_queries_come_first(browser, page, make_crops, labelled, expected):
    query, gallery = make_crops("abzc"), make_crops("abc")
    indices = np.array([[0, 1], [0, 1], [-1, -1], [-1, -1]])  # z is rightly unmatched, and c wrongly
    scores = np.array([[0.5, 0.4], [0.9, 0.8], [np.nan] * 2, [np.nan] * 2])
    matched = (gallery.identities[indices] == query.identities[:, None]) & (indices >= 0)
    order = np.array([3, 0, 1, 2])
    ranking = Ranking(
        query.select(order), gallery, indices[order], scores[order], matched[order] if labelled else None
    )
    write_retrieval_report(page, ranking)
    browser.get(page.as_uri())
    assert values(browser, ".query bdi:first-of-type") == [f"id {name}" for name in expected]
    assert values(browser, ".crop.wrong b") == ["✗ #1 · 0.900", "✗ #2 · 0.400"] * labelled
    assert values(browser, ".results p") == ["no match"] * 2


def test_names_stay_text_and_the_pages_stand_alone(browser, tmp_path, make_scene, make_crops):
    scores = {MARKUP: 12.34, "pairs": 1000, "AP": None, "by_angle": {"0-15": {}}}
    scene, crops = make_scene(MARKUP, {MARKUP: [MARKUP], "\udcff": ""}), make_crops([MARKUP], MARKUP)
    write_association_report(tmp_path / "association.html", [scene], [np.zeros(1, int)], [np.ones(1)], scores)
    ranking = Ranking(crops, crops, np.zeros((1, 1), int), np.ones((1, 1)))
    write_retrieval_report(tmp_path / "retrieval.html", ranking, scores)
    for name, scripts, texts in (
        ("retrieval", 0, [f"id {MARKUP}", f"camera {MARKUP}", "0.png"] * 2),
        ("association", 1, [MARKUP, MARKUP, "\\udcff"]),
    ):
        browser.get((tmp_path / f"{name}.html").as_uri())
        assert browser.title == f"{name.title()} report"
        assert len(values(browser, "script, i")) == scripts
        assert values(browser, "bdi") == texts
        assert values(browser, "dt, dd") == [MARKUP, "12.3", "pairs", "1,000", "AP", "–"]
        assert [source[:11] for source in values(browser, "[src], [href]", "src")] == ["data:image/"] * 2
        assert all(values(browser, "img", "naturalWidth"))
    assert values(browser, ".box", "title")[0].endswith(MARKUP)


def test_nothing_to_show_gives_a_page_that_says_so(page, make_crops):
    write_association_report(page, [], [], [])
    assert "Scenes shown: 0 of 0" in page.read_text("utf-8")
    none = make_crops("")
    write_retrieval_report(page, Ranking(none, none, np.empty((0, 0), int), np.empty((0, 0))))
    assert "Queries shown: 0 of 0" in page.read_text("utf-8")


def test_a_missing_image_leaves_the_old_page(page, tmp_path):
    page.write_text("old")
    scene = Scene("s", (View("1", np.empty((0, 4)), tmp_path / "gone.jpg"),))
    with pytest.raises(InputError, match=r"gone\.jpg"):
        write_association_report(page, [scene], [np.empty(0, int)], [np.empty(0)])
    assert page.read_text() == "old"
