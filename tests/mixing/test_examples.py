"""The configs of examples/, under the launchers that they are written for."""

import csv
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import pytest
from support import ROOT, TINY, run_program

from mmmcia.engine.runner import last_checkpoint

SHORT = ["patch.size=64", "train_cfg.max_iters=1", "train_dataloader.sampler.identities=2"]


def test_mmpretrains_own_train_py_runs_our_neck_losses_and_metric(crops_table):
    with crops_table.open() as file:
        for row in csv.DictReader(file):
            folder = Path("data/crops", row["split"], row["identity"])
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(crops_table.parent / row["image"], folder)
    train = Path(importlib.util.find_spec("mmpretrain").origin).parent / ".mim/tools/train.py"
    options = ("--cfg-options", "train_cfg.max_epochs=1")
    log = run_program(train, ROOT / "examples/mmpretrain_hrcn.py", "--work-dir", "w", *options).stdout
    assert re.search(r"loss_triplet: \d.*loss_id: \d", log) and re.search(r"mAP: \d+.*mCGM: \d+", log)


def test_an_inheriting_config_trains_swin_and_logs_to_tensorboard(mmmcia, crops_table):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    data = ("--data-root", crops_table, "--work-dir", "w")
    mmmcia("train", ROOT / "examples/swin_crops.py", *data, "--cfg-options", *SHORT)
    (log,) = Path("w").rglob("events.out.*")
    assert "mAP" in events.EventAccumulator(str(log)).Reload().Tags()["scalars"]
    assert "72 embeddings" in mmmcia(
        "embed", crops_table, "--split", "val", "--model", last_checkpoint("w"), "--out", "e.npz"
    )


def test_scoped_names_resolve_in_mmengine_without_any_import_of_ours():
    code = (
        "from mmengine import METRICS, MODELS, TRANSFORMS\n"
        "names = 'P3DENeck GraphRelationNeck CenterPoolingHead TripletLoss IDLoss'.split()\n"
        "built = [MODELS.build(dict(type=f'mmmcia.{name}')) for name in names]\n"
        "built += [METRICS.build(dict(type=f'mmmcia.{name}')) for name in ('IPAAMetric', 'CGMMetric')]\n"
        "print(len([*built, TRANSFORMS.build(dict(type='mmmcia.JointPatchGeneration'))]))"
    )
    assert run_program("-c", code).stdout.split()[-1] == "8"


@pytest.mark.skipif(
    not {"openmim", "mmmcia"} <= {d.name for d in distributions()},
    reason="needs openmim, and mmmcia installed",
)
def test_mim_train(crops_table):
    programs = Path(sys.executable).parent
    command = [
        programs / "mim",
        "train",
        "mmmcia",
        TINY["retrieval"],
        "--gpus",
        "0",
        "--data-root",
        crops_table,
    ]
    subprocess.run(
        [*command, "--work-dir", "w"],
        check=True,
        env={**os.environ, "PATH": f"{programs}:{os.environ['PATH']}"},
        timeout=600,
    )
    assert last_checkpoint("w").endswith("epoch_12.pth")
