"""Both models on a GPU, against the CPU."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.hooks import Hook
from support import (
    HAS_GPU,
    TASKS,
    TINY,
    assert_same_weights,
    figures,
    free_port,
    launch,
    run_program,
    weights,
)

from mmmcia.apis import load_model
from mmmcia.engine import run
from mmmcia.engine.state import last_checkpoint

pytestmark = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")

SCORES = {"association": ("AP", "FPR-95", "IPAA-80"), "retrieval": ("mAP", "mCGM", "CMC@1")}


def options(task, **more):
    """Workers would take longer to start than these runs take."""
    workers = {f"{phase}_dataloader.num_workers": 0 for phase in ("train", "val", "test")}
    solver = {f"{phase}_evaluator.solve": False for phase in ("val", "test") if task == "association"}
    return {"device": "cuda", **workers, **solver, **more}


def arguments(task, data_of, **more):
    return (
        "--data-root",
        str(data_of[task]),
        "--cfg-options",
        *(f"{k}={v}" for k, v in options(task, **more).items()),
    )


@pytest.mark.parametrize("amp", [False, True])
@pytest.mark.parametrize("task", TASKS)
def test_a_run_under_nccl_resumes_exactly_and_scores_as_on_the_cpu(task, amp, data_of, trained, mmmcia):
    saving = {
        f"default_hooks.checkpoint.{k}": v
        for k, v in dict(by_epoch=False, interval=3, max_keep_ckpts=-1).items()
    }
    # From trained weights: the loss scaler skips the first steps, and an untrained model's ranks are ties.
    steps = {"train_cfg.max_iters": 8, "randomness.deterministic": True, "load_from": trained(task)}
    train = ["train", str(TINY[task]), *["--amp"] * amp, *arguments(task, data_of, **saving, **steps)]
    test = ["test", str(TINY[task]), "resumed/iter_8.pth", *arguments(task, data_of), "--precision", "fp32"]
    commands = [
        [*train, "--work-dir", "whole"],
        [*train, "--work-dir", "resumed", "--resume", "whole/iter_3.pth"],
        [*test, "--out", "gpu.json"],
    ]
    # One launch for all three, since starting PyTorch and NCCL is most of the time.
    Path("all.py").write_text(
        "from unittest import mock\nfrom mmmcia.cli import main\n"
        "with mock.patch('mmmcia.cli.run._leave_group'):\n"
        f"    assert not any(main([*command, '--launcher', 'pytorch']) for command in {commands})\n"
    )
    group = "--nproc_per_node=1", "--master_addr=127.0.0.1", f"--master_port={free_port()}"
    run_program("-m", "torch.distributed.run", *group, "all.py", CUBLAS_WORKSPACE_CONFIG=":4096:8")
    assert_same_weights("resumed", "whole")
    saved = torch.load("resumed/iter_8.pth", weights_only=True)
    assert ("loss_scaler" in saved["optimizer"]) == amp
    assert all(value.is_cpu for value in saved["state_dict"].values())

    mmmcia(*test, "--out", "cpu.json", "--device", "cpu")
    gpu, cpu = ([figures(path)[name] for name in SCORES[task]] for path in ("gpu.json", "cpu.json"))
    assert gpu == pytest.approx(cpu, abs=0.01)


PLAIN_SGD = {
    "optim_wrapper.optimizer.type": "SGD",
    "optim_wrapper.optimizer.lr": 0.1,
    "model.precision": "fp32",
}


def test_two_processes_on_a_gpu_learn_what_one_does(mmmcia, data_of):
    # NCCL refuses two processes on one GPU, so these are two gloo nodes. Plain SGD shows a wrong gradient.
    settings = PLAIN_SGD | {"env_cfg.dist_cfg.backend": "gloo", "train_cfg.max_iters": 3}
    given, group = arguments("association", data_of, **settings), {"NNODES": "2", "PORT": free_port()}

    def node(rank):
        launch("dist_train.sh", TINY["association"], 1, *given, "--work-dir", "two", NODE_RANK=rank, **group)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(node, "01"))
    mmmcia("train", TINY["association"], *given, "--work-dir", "one")
    torch.testing.assert_close(weights("two"), weights("one"), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("accumulate", [1, 2])
@pytest.mark.parametrize("task", TASKS)
def test_replayed_graphs_learn_what_eager_steps_do(task, accumulate, data_of, monkeypatch):
    # Some of cuDNN's kernels add in any order, and eight steps of HRCN magnify a rounding a thousandfold.
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    settings = PLAIN_SGD | {"train_cfg.max_iters": 8, "optim_wrapper.accumulative_counts": accumulate}
    settings["optim_wrapper.optimizer.lr"] = 0.01
    for graphs in (True, False):
        changed = options(task, **settings, **{"model.cuda_graphs": graphs})
        model = run.train(
            run.configure(TINY[task], changed, data_root=data_of[task], work_dir=str(graphs))
        ).model
        assert bool(model._graphed._passes) == graphs
    torch.testing.assert_close(weights("True"), weights("False"), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("task", TASKS)
def test_once_its_shapes_are_known_a_step_never_waits_for_the_gpu(task, data_of):
    class Strict(Hook):
        def before_train_epoch(self, runner):
            torch.cuda.set_sync_debug_mode("error" if runner.epoch == 1 else "default")

        def after_train_epoch(self, runner):
            torch.cuda.set_sync_debug_mode("default")

    settings = {"custom_hooks": [], "train_cfg.max_iters": None, "train_cfg.max_epochs": 2}
    if task == "association":
        settings |= {"train_dataloader.dataset.limit": 1, "train_dataloader.sampler.triplets": 5}
    runner = run.build_runner(
        run.configure(TINY[task], options(task, **settings), data_root=data_of[task], work_dir="w")
    )
    runner.register_hook(Strict(), "HIGHEST")
    try:
        runner.train()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert last_checkpoint("w").endswith("epoch_2.pth")


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-5), ("bf16", 0.05)])
@pytest.mark.parametrize("task", TASKS)
def test_embeddings_are_those_of_the_cpu(trained, task, precision, tolerance):
    crops = list(np.random.default_rng(0).integers(256, size=(9, 40, 30, 3), dtype=np.uint8))
    model = load_model(trained(task), precision=precision)
    assert model.device.type == "cuda"
    expected = load_model(trained(task), device="cpu", precision="fp32").embed(crops, ["1"] * 9)
    assert np.linalg.norm(model.embed(crops, ["1"] * 9) - expected) < tolerance * np.linalg.norm(expected)
