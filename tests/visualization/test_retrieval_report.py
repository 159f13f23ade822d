import re

import numpy as np
import pytest
from tables import rows_of
from visualization.pages import click, facts, is_in_sight, press, rectangles, text, values

from mmmcia.structures import Crops
from mmmcia.utils.images import write_image
from mmmcia.visualization.rankings import Ranking
from mmmcia.visualization.report import write_retrieval_report

MARKUP = "\"'></script><script>document.title = 'ran'</script><i>北 &amp; {{ 7 * 7 }}"


def show(screen, page, *arguments, **options):
    write_retrieval_report(page, *arguments, **options)
    screen.get(page.as_uri())


def ranked(query, gallery, indices, scores, cut=None):
    same = gallery.identities[indices] == query.identities[:, None]
    return Ranking(query, gallery, np.array(indices), np.array(scores), same, cut)


def test_no_match_is_plain_to_see(screen, page, make_crops):
    crops = make_crops(["", "", "a", "b"])
    scores = [[0.9, 0.3], [0.4, 0.2]]
    show(screen, page, ranked(crops.select(slice(2)), crops, [[2, 3], [3, 2]], scores, cut=0.5))
    assert values(screen, ".query .file") == ["1.png", "0.png"]
    assert text(screen, ".list:first-child .no-match") == "No match" and is_in_sight(screen, ".no-match")
    assert len(rectangles(screen, ".list:first-child .result")) == 0
    assert values(screen, ".list:last-child .result :is(b, em)") == ["#1 · 0.9000", "#2 · 0.3000", "no match"]
    assert facts(screen, "#figures") == {"queries": "2", "with no match": "1"}
    click(screen, "summary")
    assert len(rectangles(screen, ".list:first-child .result.rejected")) == 2


@pytest.mark.parametrize(
    ("identities", "order", "expected"),
    [("abzc", "most wrong first", "3120"), ([""] * 4, "lowest score first", "2301")],
)
def test_the_worst_queries_come_first_and_only_labels_bring_a_legend(
    screen, page, make_crops, identities, order, expected
):
    scores = [[0.6, 0.5], [0.9, 0.8], [0.1, 0], [0.3, 0.2]]  # z is rightly unmatched, and c wrongly
    indices = [[0, 1], [0, 1], [0, 1], [2, 0]]
    show(screen, page, ranked(make_crops(identities), make_crops("abc"), indices, scores, cut=0.5))
    assert values(screen, ".query .file") == [f"{number}.png" for number in expected]
    assert text(screen, "#order :checked") == order
    labelled = order == "most wrong first"
    assert values(screen, "p.wrong") == ["✗ This identity is in the gallery."] * labelled
    assert ("✓" in text(screen, "#help"), "✓" in text(screen, "main")) == (labelled, labelled)


def test_every_query_can_be_reached_and_found(screen, page, make_crops):
    names = np.array([f"q/{number}.jpg" for number in range(2500)])
    query = Crops(names, np.array([f"van{number}" for number in range(2500)]), np.full(2500, ""))
    show(screen, page, Ranking(query, make_crops("a"), np.zeros((2500, 1), int), np.arange(2500.0)[:, None]))
    walk = """const seen = [];
        while (true) {
            seen.push(...[...document.querySelectorAll(".query .file")].map(name => name.textContent));
            if (document.getElementById("next").ariaDisabled === "true") return seen;
            document.getElementById("next").click();
        }"""
    assert screen.execute_script(walk) == names.tolist()
    assert text(screen, "#extent") == "2,461–2,500 of 2,500"
    press(screen, "/van2499")
    assert values(screen, ".query .file") == ["q/2499.jpg"]


def test_file_names_are_whole_and_a_moved_image_costs_only_its_picture(screen, page, tmp_path):
    names = [f"crops/{folder}/2026-03-01T08-15-00_north_gate_vehicle_000123.jpg" for folder in ("mon", "tue")]
    write_image(tmp_path / names[0], np.zeros((20, 30, 3), np.uint8))
    crops = Crops(np.array([str(tmp_path / name) for name in names]), np.full(2, ""), np.full(2, ""))
    show(screen, page, Ranking(crops.select(slice(1)), crops, np.array([[1, 0]]), np.ones((1, 2))))
    assert values(screen, ".file") == [names[0], names[1], names[0]]
    assert values(screen, ".file", "scrollWidth") == values(screen, ".file", "clientWidth")
    assert values(screen, "img", "naturalWidth") == [30, 30]
    assert text(screen, ".absent") == "image missing or unreadable"
    assert str(tmp_path) not in page.read_text("utf-8")


def test_names_stay_text(screen, page, make_crops):
    crops = make_crops([MARKUP], MARKUP)
    show(screen, page, ranked(crops, crops, [[0]], [[1.0]]), {"mAP": 50.0}, provenance={MARKUP: MARKUP})
    assert screen.title == "Retrieval report" and not values(screen, "i")
    assert values(screen, "main bdi") == [f"id {MARKUP}", f"camera {MARKUP}", "0.png"] * 2
    assert facts(screen, "#provenance")[MARKUP] == MARKUP and facts(screen, "#figures")["mAP"] == "50.0%"


def test_no_queries_or_an_empty_gallery_give_a_page_that_says_so(screen, page, make_crops):
    none = make_crops("")
    show(screen, page, Ranking(none, none, np.empty((0, 0), int), np.empty((0, 0))))
    assert text(screen, "#extent") == "none found"
    show(screen, page, Ranking(make_crops("a"), none, np.empty((1, 0), int), np.empty((1, 0))))
    assert text(screen, ".no-match") == "No match"


def test_the_page_tells_what_the_result_table_does(screen, page, mmmcia, make_crops):
    crops, random = make_crops("abcdefghijklmnopqrstuvwxyz"), np.random.default_rng(0)
    for name, rows in (("gallery", slice(4)), ("queries", slice(None))):
        part = crops.select(rows)
        labels = {"image": part.images, "identity": part.identities, "camera": part.cameras}
        np.savez(name, embedding=random.normal(size=(len(part), 3)), **labels, model="mine", cut=0.6)
    mmmcia("index", "gallery.npz", "--gallery", "g")
    mmmcia("search", "queries.npz", "--gallery", "g", "--out", "found.csv", "--report", page)
    screen.get(page.as_uri())
    read = """return [...document.querySelectorAll(".result")].map((card) => [
        card.closest(".list").querySelector(".file"), ...card.querySelectorAll("b, bdi, em")
    ].map((part) => part.textContent.replace(/^[✓✗] /, "")).join(" "))"""
    found = screen.execute_script(read)
    press(screen, "]")
    found += screen.execute_script(read)
    rows = rows_of("found.csv")
    line = "{query} #{rank} · {score} {result} id {identity} camera {camera} {image}"
    assert sorted(found) == sorted(re.sub(r"(\d) match", r"\1", line.format(**row)) for row in rows)
    unmatched = sum(row["rank"] == "1" and row["result"] == "no match" for row in rows)
    assert unmatched and facts(screen, "#figures") == {"queries": "26", "with no match": str(unmatched)}
    named = {"input": "queries.npz", "gallery": "g", "top_k": "5", "fingerprint": "mine"}
    assert facts(screen, "#provenance").items() > named.items()
