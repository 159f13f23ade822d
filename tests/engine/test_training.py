"""Training, stopping, resuming and testing, through the command."""

import errno
import json
import shutil
import signal
from pathlib import Path

import pytest
import torch
from support import ROOT, TASKS, TINY, assert_same_weights, figures, run_program, weights

from mmmcia.apis import load_model
from mmmcia.engine import run
from mmmcia.engine.state import last_checkpoint

NO_SOLVER = ("--cfg-options", "val_evaluator.solve=False")
FP32 = ("--precision", "fp32", "--device", "cpu")


@pytest.mark.parametrize(
    ("patch", "zoom_out", "steps", "gain"),
    [(["patch.size=64"], 2, 50, 1.5), (["patch.size=32", "patch.zoom_out=1"], 1, 70, 2)],
    ids=["as shipped, on small patches", "without its zoom-out"],
)
def test_the_papers_recipe_clearly_improves_ap_on_unseen_scenes(
    mmmcia, scenes_root, patch, zoom_out, steps, gain
):
    scores = []
    for length in (1, steps):
        folder = f"after{length}"
        common = "--data-root", scenes_root, "--work-dir", folder, *NO_SOLVER, "test_evaluator.solve=False"
        mmmcia("train", "vit_p3de_messytable", *common, f"train_cfg.max_iters={length}", *patch)
        mmmcia("test", "vit_p3de_messytable", last_checkpoint(folder), "--out", "m.json", *common)
        scores.append(json.loads(Path("m.json").read_text())["AP"])
    assert scores[1] > gain * scores[0]
    assert load_model(last_checkpoint(folder)).patch.zoom_out == zoom_out


@pytest.mark.parametrize("task", TASKS)
def test_results_carry_figures_provenance_and_pictures(mmmcia, trained, data_of, task):
    out = mmmcia(
        "test",
        TINY[task],
        trained(task),
        "--data-root",
        data_of[task],
        *FP32,
        "--out",
        "m.json",
        "--show-dir",
        "s",
    )
    scores = json.loads(Path("m.json").read_text())
    names = (
        ["AP", "FPR-95", "IPAA-100", "IPAA-80"]
        if task == "association"
        else ["mAP", "mCGM", "mINP", "CMC@10"]
    )
    labels = [data_of[task] / "labels/test.json"] if task == "association" else []
    source = labels or [data_of[task], "--split", "test"]
    mmmcia("embed", *source, "--model", trained(task), *FP32, "--out", "e.npz")
    mmmcia("score", task, *labels, "e.npz", "--out", "apart.json")
    apart = json.loads(Path("apart.json").read_text())
    assert [scores[name] for name in names] == pytest.approx([apart[name] for name in names], abs=0.05)
    assert all(f"{scores[name]:.2f}" in out for name in names) and scores["protocol"] in out
    origin = scores["provenance"]
    assert origin["training"]["seed"] == 0 and origin["versions"]["torch"] == torch.__version__
    assert origin["training"]["config"]["optim_wrapper"]["optimizer"]["lr"] > 0
    drawn = {path.name for path in Path("s").iterdir()}
    if task == "association":
        assert scores["solver"]["weights"] == "fitted" and list(scores["by_difficulty"]) == [
            "easy",
            "medium",
            "hard",
        ]
        assert {"scene_00.png", "report.html"} < drawn
    else:
        assert {"query_00.png", "report.html"} < drawn


@pytest.mark.parametrize("task", TASKS)
def test_a_run_killed_while_saving_resumes_to_the_same_weights(mmmcia, trained, data_of, task):
    Path("killed.py").write_text(
        "import os, signal, sys, torch\nfrom mmmcia.cli import main\nsave, calls = torch.save, []\n"
        "def dying(content, file):\n"
        "    calls.append(1)\n"
        "    if len(calls) < 3:\n        return save(content, file)\n"
        "    file.write(b'PK half'); file.flush(); os.kill(os.getpid(), signal.SIGKILL)\n"
        "torch.save = dying\nmain(sys.argv[1:])\n"
    )
    arguments = ["train", TINY[task], "--data-root", data_of[task], "--work-dir", "w", "--cfg-options"]
    arguments += [
        f"default_hooks.checkpoint.{option}"
        for option in ("by_epoch=False", "interval=1", "max_keep_ckpts=1")
    ]
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    assert run_program("killed.py", *arguments, check=False, **threads).returncode == -signal.SIGKILL
    assert [path.name for path in Path("w").glob("*.pth")] == ["iter_2.pth"]
    shutil.move("w", "moved")
    mmmcia(*arguments, "--resume", "--work-dir", "moved")
    assert_same_weights("moved", trained(task))


def test_resuming_at_an_epochs_end_with_workers_gives_the_same_weights(mmmcia, trained, crops_table):
    first = trained("retrieval").with_name("epoch_10.pth")
    mmmcia(
        "train",
        TINY["retrieval"],
        "--data-root",
        crops_table,
        "--work-dir",
        "w",
        "--resume",
        first,
        "--cfg-options",
        "train_dataloader.num_workers=2",
    )
    assert_same_weights("w", trained("retrieval"))


def test_resuming_before_the_first_checkpoint_still_starts_from_load_from(mmmcia, trained, crops_table):
    options = f"load_from={trained('retrieval')}", "optim_wrapper.optimizer.lr=0", "train_cfg.max_iters=1"
    data = "--data-root", crops_table, "--work-dir", "w", "--no-validate"
    mmmcia("train", TINY["retrieval"], *data, "--resume", "--cfg-options", *options)
    name = "backbone.conv1.weight"
    assert weights("w")[name].equal(torch.load(trained("retrieval"), weights_only=True)["state_dict"][name])


def test_a_full_disk_keeps_the_last_checkpoint(mmmcia, crops_table, monkeypatch):
    save = torch.save

    def until_full(content, file):
        if content["meta"]["epoch"] == 2:
            file.write(b"PK")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(content, file)

    monkeypatch.setattr(torch, "save", until_full)
    keep_one = ("--cfg-options", "default_hooks.checkpoint.max_keep_ckpts=1")
    error = mmmcia(
        "train", TINY["retrieval"], "--data-root", crops_table, "--work-dir", "w", *keep_one, fails=True
    )
    assert "epoch_2.pth: No space left on device" in error
    assert last_checkpoint("w").endswith("epoch_1.pth") and weights("w") and not list(Path("w").glob(".*"))


def test_a_loss_that_is_not_finite_stops_with_a_good_checkpoint(mmmcia, scenes_root):
    options = ["optim_wrapper.optimizer.lr=1e30", "default_hooks.checkpoint.minutes=0"]
    error = mmmcia(
        "train",
        TINY["association"],
        "--data-root",
        scenes_root,
        "--work-dir",
        "w",
        "--cfg-options",
        *options,
        fails=True,
    )
    assert "no longer finite" in error and last_checkpoint("w").endswith("latest.pth")
    assert all(value.isfinite().all() for value in weights("w").values())


def test_a_new_run_does_not_overwrite_an_old_one(mmmcia, trained, crops_table):
    error = mmmcia(
        "train",
        TINY["retrieval"],
        "--data-root",
        crops_table,
        "--work-dir",
        trained("retrieval").parent,
        fails=True,
    )
    assert "add --resume, or choose another --work-dir" in error


@pytest.mark.parametrize(("device", "cause"), [("cpu", "needs a GPU"), ("cuda", "means fp16")])
def test_amp_is_refused_where_it_cannot_hold(mmmcia, monkeypatch, device, cause):
    monkeypatch.setattr("mmmcia.cli.run.resolve_device", lambda name: torch.device(device))
    assert cause in mmmcia("train", TINY["retrieval"], "--amp", "--precision", "fp32", fails=True)


def test_the_frozen_backbone_gets_no_gradient_update_or_statistics(crops_table):
    options = {"custom_hooks": [dict(type="mmmcia.FrozenWarmupHook", until=1)], "train_cfg.max_iters": 2}
    options["optim_wrapper.optimizer.lr"] = 1
    runner = run.Runner.from_cfg(run.configure(TINY["retrieval"], options, data_root=crops_table))
    runner.model.init_weights()
    before = {name: value.clone() for name, value in runner.model.state_dict().items()}
    runner.train()
    changed = {
        name.split(".")[0]
        for name, value in runner.model.state_dict().items()
        if not value.equal(before[name])
    }
    assert changed == {"neck", "head"}
    assert not any(p in runner.optim_wrapper.optimizer.state for p in runner.model.backbone.parameters())


def test_hrcns_schedule_is_the_authors(crops_table):
    runner = run.Runner.from_cfg(
        run.configure(TINY["retrieval"], {"train_cfg.max_epochs": 80}, data_root=crops_table)
    )
    assert runner.max_iters == 320
    runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    (schedule,) = runner.build_param_scheduler(runner.param_schedulers)
    rates = []
    for _ in range(320):
        rates.append(runner.optim_wrapper.get_lr()["lr"][0])
        runner.optim_wrapper.step()
        schedule.step()
    expected = {0: 1e-4, 10: 5.05e-3, 20: 1e-2, 39: 1e-2, 40: 9e-3, 60: (9e-3 + 7.7e-5) / 2}
    assert {epoch: rates[4 * epoch] for epoch in expected} == pytest.approx(expected)
    assert rates[-1] == pytest.approx(7.7e-5, rel=0.02)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda image, labels: image.unlink(), "No such file"),
        (lambda image, labels: image.write_bytes(image.read_bytes()[:3000]), "cut off"),
        (lambda image, labels: labels.write_text(labels.read_text()[:500]), "train.json"),
    ],
)
def test_bad_data_stops_the_run_before_its_first_step(mmmcia, scenes_root, tmp_path, damage, cause):
    root = shutil.copytree(scenes_root, tmp_path / "data")
    scene = list(json.loads((root / "labels/train.json").read_text())["scenes"])[-1]
    damage(root / "images" / f"{scene}-05.jpg", root / "labels/train.json")
    options = ("--cfg-options", "default_hooks.checkpoint.minutes=0")
    error = mmmcia("train", TINY["association"], "--data-root", root, "--work-dir", "w", *options, fails=True)
    assert (
        cause in error
        and str(root) in error
        and len(error.splitlines()) == 1
        and not list(Path().rglob("*.pth"))
    )


def test_views_and_scenes_without_boxes_train_and_score(mmmcia, scenes_root, tmp_path):
    root = shutil.copytree(scenes_root, tmp_path / "data")
    for file in (root / "labels/train.json", root / "labels/test.json"):
        labels = json.loads(file.read_text())
        first, second, *_ = labels["scenes"].values()
        for view in [first["cameras"]["2"], *second["cameras"].values()]:
            view["instances"] = {}
        file.write_text(json.dumps(labels))
    mmmcia("train", TINY["association"], "--data-root", root, "--work-dir", "w", *NO_SOLVER)
    mmmcia("test", TINY["association"], last_checkpoint("w"), "--data-root", root, *FP32, "--out", "m.json")
    mmmcia("embed", root / "labels/test.json", "--model", last_checkpoint("w"), *FP32, "--out", "e.npz")
    mmmcia("score", "association", root / "labels/test.json", "e.npz", "--out", "apart.json")
    found, apart = figures("m.json"), figures("apart.json")
    assert [found[name] for name in ("AP", "IPAA-80")] == pytest.approx(
        [apart["AP"], apart["IPAA-80"]], abs=0.05
    )


def test_one_camera_is_named_before_training_and_no_camera_is_fine(mmmcia, crops_table):
    rows = [line.split(",") for line in crops_table.read_text().splitlines()[1:]]
    for camera in ("gate", ""):
        lines = [
            f"{crops_table.parent / image},car {identity}!,{camera},{split}"
            for image, identity, _, split in rows
        ]
        Path("t.csv").write_text("\n".join(["image,identity,camera,split", *lines]))
        said = mmmcia(
            "train", TINY["retrieval"], "--data-root", "t.csv", "--work-dir", "w", fails=bool(camera)
        )
        assert (
            ("camera" in said and not last_checkpoint("w"))
            if camera
            else len(weights("w")["head.classifier.weight"]) == 8
        )


def test_the_tools_train_and_test_on_multiviewx(shared, tmp_path):
    source, root = shared("data/multiviewx-sample"), tmp_path / "MultiviewX"
    (root / "annotations_positions").mkdir(parents=True)
    for name in ("Image_subsets", "calibrations"):
        (root / name).symlink_to(source / name)
    for file in (source / "annotations_positions").iterdir():  # numbered one ahead of the images
        (root / "annotations_positions" / f"{int(file.stem) - 1:05d}.json").symlink_to(file)
    data = (
        "--data-root",
        root,
        "--work-dir",
        "w",
        "--cfg-options",
        "layout=wildtrack",
        "test_evaluator.uncalibrated=False",
    )
    run_program(ROOT / "tools/train.py", TINY["association"], *data)
    run_program(ROOT / "tools/test.py", TINY["association"], last_checkpoint("w"), "--out", "m.json", *data)
    scores = json.loads(Path("m.json").read_text())
    assert scores["view_pairs"] == 15 and scores["solver"]["F1"] > 50
    assert scores["provenance"]["config"]["model"]["neck"]["cameras"] == [f"C{n}" for n in range(1, 7)]
