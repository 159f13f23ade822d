"""Both models on a GPU, through the shipped scripts, against the CPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import HAS_GPU, TASKS, TINY, assert_same_weights, figures, free_port, launch, weights

from mmmcia.apis import load_model
from mmmcia.engine.state import last_checkpoint

pytestmark = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")

SCORES = {"association": ("AP", "FPR-95", "IPAA-80"), "retrieval": ("mAP", "mCGM", "CMC@1")}
NO_SOLVER = ("--cfg-options", "val_evaluator.solve=False", "test_evaluator.solve=False")


def common(task, data_of):
    return "--data-root", data_of[task], *(NO_SOLVER if task == "association" else ())


@pytest.mark.parametrize("amp", [False, True])
@pytest.mark.parametrize("task", TASKS)
def test_a_run_under_nccl_resumes_exactly_and_scores_as_on_the_cpu(task, amp, data_of):
    data = common(task, data_of)
    saving = [f"default_hooks.checkpoint.{o}" for o in ("by_epoch=False", "interval=3", "max_keep_ckpts=-1")]
    train = [*data, *["--amp"] * amp, "--cfg-options", "randomness.deterministic=True", *saving]
    launch("dist_train.sh", TINY[task], 1, *train, "--work-dir", "whole")
    launch("dist_train.sh", TINY[task], 1, *train, "--work-dir", "resumed", "--resume", "whole/iter_3.pth")
    assert_same_weights("resumed", "whole")
    checkpoint = last_checkpoint("resumed")
    saved = torch.load(checkpoint, weights_only=True)
    assert ("loss_scaler" in saved["optimizer"]) == amp and saved["optimizer"]["state"]
    assert all(value.is_cpu for value in saved["state_dict"].values())

    test = *data, "--precision", "fp32", "--out"
    launch("dist_test.sh", TINY[task], checkpoint, 1, *test, "gpu.json")
    launch("test.py", TINY[task], checkpoint, *test, "cpu.json", CUDA_VISIBLE_DEVICES="")
    gpu, cpu = ([figures(path)[name] for name in SCORES[task]] for path in ("gpu.json", "cpu.json"))
    assert gpu == pytest.approx(cpu, abs=0.01)


def test_two_processes_on_a_gpu_learn_what_one_does(mmmcia, data_of):
    # NCCL refuses two processes on one GPU, so these are two gloo nodes. Plain SGD shows a wrong gradient.
    options = [*common("association", data_of), "env_cfg.dist_cfg.backend=gloo", "train_cfg.max_iters=3"]
    options += ["optim_wrapper.optimizer.type=SGD", "optim_wrapper.optimizer.lr=0.1", "model.precision=fp32"]
    group = {"NNODES": "2", "PORT": free_port()}

    def node(rank):
        launch(
            "dist_train.sh", TINY["association"], 1, *options, "--work-dir", "two", NODE_RANK=rank, **group
        )

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(node, "01"))
    mmmcia("train", TINY["association"], *options, "--work-dir", "one")
    torch.testing.assert_close(weights("two"), weights("one"), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-5), ("bf16", 0.05)])
@pytest.mark.parametrize("task", TASKS)
def test_embeddings_are_those_of_the_cpu(trained, task, precision, tolerance):
    crops = list(np.random.default_rng(0).integers(256, size=(9, 40, 30, 3), dtype=np.uint8))
    model = load_model(trained(task), precision=precision)
    assert model.device.type == "cuda"
    expected = load_model(trained(task), device="cpu", precision="fp32").embed(crops, ["1"] * 9)
    assert np.linalg.norm(model.embed(crops, ["1"] * 9) - expected) < tolerance * np.linalg.norm(expected)
