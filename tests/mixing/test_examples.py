"""The configs of examples/, under the launchers that they are written for."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import pytest
from mixing.set_ups import MMPRETRAIN_TOOLS
from support import ROOT, TINY, run_program

from mmmcia.engine.state import last_checkpoint

SHORT = ["patch.size=64", "train_cfg.max_iters=1", "train_dataloader.sampler.identities=2"]


def test_mmpretrains_own_train_py_runs_the_hrcn_example(crops_table):
    options = ["train_cfg.max_epochs=1", "train_cfg.val_interval=1", "train_dataloader.batch_size=16"]
    options += ["train_dataloader.sampler.identities=4", "default_hooks.logger.type=LoggerHook"]
    example, data = ROOT / "examples/mmpretrain_hrcn.py", {"CROPS": str(crops_table), "IDENTITIES": "8"}
    log = run_program(MMPRETRAIN_TOOLS / "train.py", example, "--cfg-options", *options, **data).stdout
    assert re.search(r"loss_triplet: \d.*loss_id: \d", log)
    assert float(re.search(r"mAP: ([\d.]+).*mCGM: \d+", log)[1]) > 15  # chance is under 10


def test_mmpretrains_own_train_py_runs_the_association_example(data):
    for split in ("train", "val"):
        Path(f"{split}.json").write_text(json.dumps(dict(metainfo={}, data_list=data.boxes(split)[:400])))
    example, options = ROOT / "examples/mmpretrain_p3de.py", ("--cfg-options", "train_cfg.max_epochs=1")
    log = run_program(MMPRETRAIN_TOOLS / "train.py", example, *options, SCENES=".").stdout
    assert re.search(r"loss_triplet: \d", log) and "solver/IPAA-100: " in log
    assert float(re.search(r" AP: ([\d.]+).*IPAA-100: \d+", log)[1]) > 8  # chance is about 4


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
