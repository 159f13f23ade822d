"""``mmmcia adapt``, from a tiny trained model."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from support import assert_same_weights, free_port, run_program
from tables import rows_of, write_rows

from mmmcia.apis import load_model
from mmmcia.apis.adapt import save_crops
from mmmcia.datasets.samplers import PseudoLabelSampler
from mmmcia.datasets.unlabelled import UnlabelledCrops
from mmmcia.models import ContrastiveLoss
from mmmcia.retrieval.scores import Embedded, score_leave_one_out
from mmmcia.structures import View
from mmmcia.utils.images import image_size

SHORT = "train_dataloader.sampler.steps=(3,3)", "train_dataloader.sampler.identities=4", "log_level=ERROR"
ON_CPU = "--device", "cpu"


@pytest.fixture
def unlabelled(crops_table):
    rows = [
        dict(image=crops_table.parent / row["image"], camera=row["camera"]) for row in rows_of(crops_table)
    ]
    write_rows("crops.csv", rows[:96])
    return "crops.csv"


def test_crops_are_clustered_in_rounds_and_a_run_resumes_exactly(mmmcia, trained, unlabelled):
    saving = [f"default_hooks.checkpoint.{o}" for o in ("by_epoch=False", "interval=1", "max_keep_ckpts=-1")]
    command = "adapt", unlabelled, "--model", trained("retrieval"), *ON_CPU, "--cfg-options", *SHORT, *saving
    out = mmmcia(*command, "train_cfg.max_epochs=2", "--out", "a.pth")
    assert re.search(r"step +identities +linked +stability\s+\S+\s+0 .*\s+3 .*\s+6 ", out)
    saved = torch.load("a.pth", weights_only=True)
    assert -1 < load_model("a.pth").cut < 1 and "optimizer" not in saved
    before = torch.load(trained("retrieval"), weights_only=True)["state_dict"]
    assert not saved["state_dict"]["backbone.conv1.weight"].equal(before["backbone.conv1.weight"])
    assert "add --resume" in mmmcia(*command, "--out", "a.pth", fails=True)
    for step in (3, 4):  # at a round's start, and within one
        Path("work_dirs/adapt_a/last_checkpoint").write_text(f"iter_{step}.pth")
        resumed = "--work-dir", "work_dirs/adapt_a", "--resume", "--out", "b.pth"
        assert (
            mmmcia(*command, "train_cfg.max_epochs=2", *resumed)
            .replace("b.pth", "a.pth")
            .endswith(out[-200:])
        )
        assert_same_weights("a.pth", "b.pth")
    write_rows(unlabelled, rows_of(unlabelled)[:90])
    assert "other input" in mmmcia(*command, *resumed, fails=True)


def test_two_processes_adapt_together(trained, unlabelled):
    group = "--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={free_port()}"
    given = "--model", trained("retrieval"), "--launcher", "pytorch", "--out", "a.pth", *ON_CPU
    options = "--cfg-options", *SHORT, "train_cfg.max_epochs=2"
    done = run_program(
        "-m", "torch.distributed.run", *group, "-m", "mmmcia", "adapt", unlabelled, *given, *options
    )
    assert done.stdout.count("Progress") == 1 and load_model("a.pth").cut is not None


def test_videos_teach_the_encoder_who_is_who_across_cameras(mmmcia, trained, recording):
    videos = sorted(recording.glob("*.mp4"))
    options = (
        "train_dataloader.sampler.steps=(20,20)",
        "train_cfg.max_epochs=2",
        "optim_wrapper.optimizer.lr=3e-3",
    )
    given = "--boxes", recording / "detections.csv", "--model", trained("retrieval"), "--out", "a.pth"
    mmmcia("adapt", *videos, *given, "--cfg-options", *SHORT, *options)
    held_out = UnlabelledCrops("work_dirs/adapt_a/crops.npz", "val").crops
    before, after = (
        score_leave_one_out(Embedded(model.embed(held_out.images), held_out.identities, held_out.cameras))[
            "mAP"
        ]
        for model in map(load_model, (trained("retrieval"), "a.pth"))
    )
    assert after > before + 10 and load_model("a.pth").cut is not None
    assert not set(held_out.images) & set(
        UnlabelledCrops("work_dirs/adapt_a/crops.npz", "train").crops.images
    )


def test_only_identities_seen_on_one_occasion_are_pushed_apart():
    tracks, occasions = np.array(list("aabbcc")), np.array([0, 1, 1, 2, 3, 3])  # c never meets a or b
    np.savez(
        "d.npz",
        image=tracks,
        camera=np.array(list("121212")),
        track=tracks,
        occasion=occasions,
        held_out=occasions < 0,
    )
    step = next(
        iter(PseudoLabelSampler(UnlabelledCrops("d.npz", "train"), identities=3, instances=2, seed=0))
    )
    assert sorted(step.crops) == list(range(6))
    x = torch.randn(6, 4, generator=torch.Generator().manual_seed(0), requires_grad=True)
    ContrastiveLoss()(
        x, torch.from_numpy(step.labels), apart=torch.from_numpy(step.pairing["apart"])
    ).backward()
    assert (x.grad.abs().sum(1) > 0).tolist() == (step.labels != 2).tolist()


def test_tracks_are_apart_only_if_one_camera_sees_both_and_a_fragment_is_seldom_drawn(tmp_path):
    def view(camera, identities):
        boxes = np.array([[0.0, 0, 4, 4]] * len(identities))
        return View(camera, boxes, np.zeros((8, 8, 3), np.uint8), (8, 8), identities=np.array(identities))

    views = [(second, view("left", ["a", "b"])) for second in range(64)] + [(0, view("right", ["c"]))]
    np.savez("d.npz", **save_crops(views, np.arange(64), tmp_path))
    steps = list(PseudoLabelSampler(UnlabelledCrops("d.npz", "train"), steps=(50, 50), seed=0))
    for step in steps:
        assert step.pairing["apart"][np.ix_(step.labels == 0, step.labels == 1)].all()
        assert not step.pairing["apart"][np.ix_(step.labels == 2, step.labels != 2)].any()
    assert 0 < np.mean([step.labels == 2 for step in steps]) < 0.1


def test_training_crops_are_loosely_boxed_and_those_held_out_are_as_tracked(tmp_path):
    boxes, image = np.array([[20.0, 20, 39, 59], [60, 20, 79, 59]]), np.zeros((80, 100, 3), np.uint8)
    view = View("left", boxes, image, (100, 80), identities=np.array(["a", "b"]))
    saved = save_crops([(second, view) for second in range(48)], np.arange(48), tmp_path)
    sizes, held_out = np.array([image_size(path) for path in saved["image"]]), saved["held_out"]
    assert held_out.mean() == 1 / 8 and (sizes[held_out] == (20, 40)).all()
    margins = sizes[~held_out] - (20, 40)
    assert -3 <= margins.min() <= 1 and 10 <= margins.max() <= 15


def test_input_that_cannot_teach_is_named(mmmcia, trained, unlabelled):
    assert "is for videos" in mmmcia("adapt", unlabelled, "--classes", "car", "--out", "a.pth", fails=True)
    assert "crops alone" in mmmcia(
        "adapt", unlabelled, "--model", trained("association"), "--out", "a.pth", fails=True
    )
    write_rows(unlabelled, rows_of(unlabelled)[:9])
    assert "at least 50 crops, and there are 9" in mmmcia("adapt", unlabelled, "--out", "a.pth", fails=True)
