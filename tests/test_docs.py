"""The docs' examples give what their pages say, their commands parse, and their links lead somewhere.

`example_checks` judges what each command wrote. A Python example checks itself, by an ``assert`` or by a
comment after ``print(...)`` that gives its output, or else its page has a check there.
"""

import json
import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from example_checks import AFTER_COMMAND, AFTER_PAGE
from support import ROOT

from mmmcia.cli.parser import build_parser
from mmmcia.datasets.readers.messytable import read_messytable
from mmmcia.datasets.readers.sources import open_table
from mmmcia.datasets.readers.table import write_table

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
# Training takes minutes, and these files stand for ones that only the reader has.
NOT_RUN = re.compile(r"^(train|adapt|demo)|data/|released\.pth|rtmdet|results\.json|--classes person|rtsp:")


def blocks(page):
    return re.findall(r"^```(python|bash)\n(.*?)^```", page.read_text(), re.S | re.M)


def commands(block):
    lines = re.findall(r"^(?:mmmcia |python tools/)(.*)", block, re.M)
    return [re.sub(r"^(train|test)\.py", r"\1", line) for line in lines]


@pytest.fixture
def readers_files(scenes_root, crops_table, trained, golden):
    """The files that the examples name."""
    scenes = read_messytable(scenes_root / "labels/test.json")
    table = open_table(scenes_root / "labels/test.json")
    write_table("boxes.csv", table.header, (row for row in zip(*table.cells, strict=True) if row[1] in "12"))
    shutil.copytree(crops_table.parent, ".", dirs_exist_ok=True)
    views = scenes[0].views
    copies = {
        "left.jpg": views[0].image,
        "right.jpg": views[1].image,
        "query.jpg": min(Path("crops").iterdir()),
    }
    copies |= {"model.pth": trained("association"), "reid.pth": trained("retrieval")}
    copies |= {f"{name}.json": golden / "association/labels.json" for name in ("labels", "val")}
    copies |= {f"{name}.npz": golden / "association/embeddings.npz" for name in ("boxes", "val")}
    copies |= {f"{name}.npz": golden / f"retrieval/{name}.npz" for name in ("query", "gallery")}
    for name, source in copies.items():
        shutil.copyfile(source, name)
    cameras = {
        v.camera: (v.calibration.intrinsic, v.calibration.rotation, v.calibration.translation) for v in views
    }
    fields = {
        c: dict(zip(("camera_matrix", "rvec", "tvec"), map(np.ndarray.tolist, m), strict=True))
        for c, m in cameras.items()
    }
    Path("cameras.json").write_text(json.dumps(fields))
    embeddings = [np.eye(80)[scene.codes()] for scene in scenes]
    names = dict(scene=scenes[0], embeddings=embeddings[0], scenes=scenes, all_embeddings=embeddings)
    return names | dict(val_scenes=scenes[:1], val_embeddings=embeddings[:1])


@pytest.mark.skipif(
    not (find_spec("onnxruntime") and find_spec("pytorch_grad_cam")), reason="needs the extras"
)
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, readers_files, mmmcia, request, capsys):
    if page.name == "tracking.md":
        shutil.copytree(request.getfixturevalue("recording"), ".", dirs_exist_ok=True)
    for language, block in blocks(page):
        if language == "python":
            capsys.readouterr()
            exec(block, readers_files)
            if stated := re.findall(r"^print\(.*\)  # (.*)", block, re.M):
                assert capsys.readouterr().out.splitlines() == stated
            assert stated or "assert " in block or page.name in AFTER_PAGE, f"nothing checks {block}"
        for command in commands(block):
            arguments = build_parser().parse_args(words := shlex.split(command))
            if not NOT_RUN.search(command):
                name = " ".join(words[:2]) if words[0] == "score" else words[0]
                AFTER_COMMAND[name](arguments, mmmcia(*words))
    if page.name in AFTER_PAGE:
        AFTER_PAGE[page.name](readers_files)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_mixing_page_lists_every_registered_class():
    sources = "".join(file.read_text() for file in (ROOT / "mmmcia").rglob("*.py"))
    registered = set(re.findall(r"register_module\(\)\nclass (\w+)", sources))
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/mixing.md").read_text().partition("## Installing")[0]))
    assert len(registered) > 30 and not registered - listed


def test_the_figures_in_the_readme_are_those_of_the_pages_that_give_their_method():
    section = (ROOT / "README.md").read_text().partition("## Figures")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| \[.*?\]\(([^)#]*)(.*)", section, re.M)
    assert rows
    for page, row in rows:
        assert set(re.findall(r"\d+\.\d+", row)) <= set(re.findall(r"\d+\.\d+", (ROOT / page).read_text())), (
            row
        )
