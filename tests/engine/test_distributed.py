"""Two gloo processes, started by the shipped scripts."""

import os
from pathlib import Path

import pytest
import torch
from support import TINY, figures, free_port, launch, run_program, weights

from mmmcia.engine.state import last_checkpoint

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def test_association_on_two_processes_learns_what_one_does(mmmcia, scenes_root):
    # Plain SGD in fp32, so that a gradient of the wrong size would show.
    Path("sgd.py").write_text(
        f"_base_ = {str(TINY['association'])!r}\nval_evaluator = dict(solve=False)\n"
        "model = dict(precision='fp32')\n"
        "optim_wrapper = dict(optimizer=dict(_delete_=True, type='SGD', lr=0.1))\n"
        "train_cfg = dict(max_iters=3)\n"
    )
    launch("dist_train.sh", "sgd.py", 2, "--data-root", scenes_root, "--work-dir", "two", **NO_GPU)
    mmmcia("train", "sgd.py", "--data-root", scenes_root, "--work-dir", "one")
    torch.testing.assert_close(weights("two"), weights("one"), atol=1e-4, rtol=1e-3)

    data = ("--data-root", scenes_root, "--out")  # three scenes do not divide by two
    launch("dist_test.sh", "sgd.py", last_checkpoint("two"), 2, *data, "two.json", **NO_GPU)
    mmmcia("test", "sgd.py", last_checkpoint("two"), *data, "one.json")
    one, two = figures("one.json"), figures("two.json")
    assert two["view_pairs"] == 3 * 36 and two["solver"] == pytest.approx(one["solver"])
    assert [two[name] for name in ("AP", "IPAA-80")] == pytest.approx([one["AP"], one["IPAA-80"]], abs=1e-3)


def test_retrieval_trains_under_torchrun_and_tests_under_slurm_to_the_same_scores(
    mmmcia, crops_table, tmp_path
):
    launch("dist_train.sh", TINY["retrieval"], 2, "--data-root", crops_table, "--work-dir", "w", **NO_GPU)
    srun = tmp_path / "bin" / "srun"  # starts two tasks here, with Slurm's variables
    srun.parent.mkdir()
    srun.write_text(
        "#!/usr/bin/env bash\nwhile [[ $1 == --* ]]; do shift; done\n"
        "export SLURM_NTASKS=2 SLURM_NODELIST=localhost\n"
        'SLURM_PROCID=1 SLURM_LOCALID=1 "$@" &\nSLURM_PROCID=0 SLURM_LOCALID=0 "$@" && wait $!\n'
    )
    srun.chmod(0o755)
    # The training split is one group of crops, so the second process has only padding to embed.
    data = (
        "--data-root",
        crops_table,
        "--precision",
        "fp32",
        "--cfg-options",
        "test_dataloader.dataset.split=train",
        "--out",
    )
    cluster = {
        "PATH": f"{srun.parent}:{os.environ['PATH']}",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": free_port(),
        **NO_GPU,
    }
    launch(
        "slurm_test.sh", "cpu", "job", TINY["retrieval"], last_checkpoint("w"), *data, "two.json", **cluster
    )
    mmmcia("test", TINY["retrieval"], last_checkpoint("w"), *data, "one.json")
    assert figures("two.json") == figures("one.json") and figures("two.json")["scored_queries"] == 48


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="lists threads as Linux does")
def test_a_distributed_run_leaves_no_backend_thread_to_abort_the_exit(crops_table):
    Path("run.py").write_text(
        "import sys, pathlib, torch\nfrom mmmcia.cli import main\n"
        "assert main(sys.argv[1:]) == 0 and not torch.distributed.is_initialized()\n"
        "assert not [t for t in pathlib.Path('/proc/self/task').glob('*/comm') if 'gloo' in t.read_text()]\n"
    )
    options = "--data-root", crops_table, "--launcher", "pytorch", "--cfg-options", "train_cfg.max_epochs=1"
    group = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    run_program("run.py", "train", TINY["retrieval"], *options, **group, **NO_GPU)
