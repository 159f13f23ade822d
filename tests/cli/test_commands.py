"""The commands, as a user with files would call them."""

import re
from pathlib import Path
from unittest.mock import patch

import pytest
from support import TINY, run_program
from tables import saved

from mmmcia.association.solver import fit_solver
from mmmcia.datasets.readers.embeddings import read_embeddings
from mmmcia.retrieval.scores import Embedded, score_retrieval
from mmmcia.utils.files import write_json


def test_help_and_scoring_import_no_pytorch(golden):
    folder = golden / "association"
    code = (
        "import sys; from mmmcia.cli import main\n"
        f"main(['score', 'association', '{folder}/labels.json', '{folder}/embeddings.npz'])\n"
        f"main(['score', 'retrieval', '{golden}/retrieval/query.npz', '{golden}/retrieval/gallery.npz'])\n"
        "print(sorted({'torch', 'mmengine'} & set(sys.modules)))"
    )
    assert run_program("-c", code).stdout.endswith("[]\n")
    assert "numpy" not in run_program("-X", "importtime", "-m", "mmmcia", "--help").stderr


def test_score_association_fits_on_some_scenes_and_solves_others(mmmcia, golden):
    folder = golden / "association"
    embeddings = folder / "embeddings.npz"
    mmmcia("score", "association", folder / "labels.json", embeddings, "--esc", "--out", "m.json")
    expected = saved(folder / "expected.json")["esc"]
    assert {name: saved("m.json")[name] for name in expected} == pytest.approx(expected, abs=0.5)

    labels = saved(folder / "labels.json")
    scenes = list(labels["scenes"].items())
    for name, part in (("val.json", scenes[::2]), ("test.json", scenes[1::2])):
        write_json(name, labels | {"scenes": dict(part)})
    with patch("mmmcia.association.solver.fit_solver", wraps=fit_solver) as fit:
        options = "--solve", "--fit", "val.json", embeddings, "--out", "m.json"
        mmmcia("score", "association", "test.json", embeddings, "--esc", *options)
    assert [scene.name for scene in fit.call_args.args[0]] == [name for name, _ in scenes[::2]]
    scores = saved("m.json")
    assert (scores["solver"]["weights"], scores["solver"]["geometry"]) == ("fitted", "calibrated")
    assert scores["solver"]["IPAA-100"] > 2 * scores["IPAA-100"] > 0


def test_score_retrieval(mmmcia, golden):
    files = golden / "retrieval/query.npz", golden / "retrieval/gallery.npz"
    mmmcia("score", "retrieval", *files, "--out", "m.json")
    expected = saved(golden / "retrieval/expected.json")
    assert {name: saved("m.json")[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    sides = [
        Embedded(own["embedding"], own["identity"], own["camera"]) for own in map(read_embeddings, files)
    ]
    for flags, options in (
        ("--rerank --k1 7 --k2 3", dict(rerank=True, k1=7, k2=3)),
        ("--expand --metric euclidean", dict(expand=True, metric="euclidean")),
    ):
        mmmcia("score", "retrieval", *files, *flags.split(), "--out", "m.json")
        assert (
            saved("m.json")["mAP"]
            == score_retrieval(*sides, **options)["mAP"]
            != pytest.approx(expected["mAP"])
        )
    assert re.search(
        "Mean of 10 draws.*deviation", mmmcia("score", "retrieval", files[1], "--draws", 10), re.S
    )


def test_no_command_overwrites_its_input(mmmcia, boxes):
    before = Path("boxes.csv").read_bytes()
    Path("link.csv").symlink_to("boxes.csv")
    for command in (
        ("associate", "boxes.csv", "--out", "link.csv"),
        ("associate", "boxes.csv", "--out", "a.csv", "--report", "./a.csv"),
        ("score", "association", "boxes.csv", "e.npz", "--out", "boxes.csv"),
        ("convert", "boxes.csv", "--out", "boxes.csv"),
    ):
        assert "would overwrite" in mmmcia(*command, fails=True)
    assert Path("boxes.csv").read_bytes() == before


def test_a_table_of_scenes_trains_with_one_command_and_no_split(mmmcia, boxes):
    options = ["model.pretrained=None", "patch.size=16", "train_cfg.max_iters=2"]
    mmmcia("train", "table_scenes", "--data-root", "boxes.csv", "--cfg-options", *options)
    assert Path("work_dirs/table_scenes/last_checkpoint").exists()
    assert "add --data-root" in mmmcia("train", "table_scenes", fails=True)


def test_generate_takes_its_counts_size_and_seed(mmmcia):
    mmmcia("generate", "data", "--train", 2, "--val", 1, "--test", 1, "--image-size", 96, 64, "--seed", 5)
    labels = saved("data/labels/train.json")
    assert (len(labels["scenes"]), labels["image_size"], labels["generated"]) == (2, [96, 64], {"seed": 5})


def test_auto_scale_lr_is_turned_on_where_the_config_states_its_batch(mmmcia):
    command = "train", TINY["retrieval"], "--auto-scale-lr", "--cfg-options"
    assert "needs auto_scale_lr.base_batch_size" in mmmcia(*command, "auto_scale_lr=None", fails=True)
    with patch("mmmcia.engine.run.train") as train:
        mmmcia(*command, "auto_scale_lr.base_batch_size=48")
    assert train.call_args.args[0].auto_scale_lr == {"base_batch_size": 48, "enable": True}


@pytest.mark.parametrize(("task", "figure"), [("association", "IPAA-100"), ("retrieval", "mCGM")])
def test_demo(mmmcia, task, figure):
    out = mmmcia("demo", task, "--size", 3)
    assert re.search(rf"step \d+/.*{figure}.*before.*after", out, re.S)
    assert (
        all(Path(path).is_file() for path in re.findall(r"(?:picture|report|model): +(\S+)", out))
        and "picture: " in out
    )
