"""Train and test from a config: what ``tools/train.py`` and ``tools/test.py`` do."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import dist
from mmengine.config import Config

from mmmcia.engine.checkpoint import check_buildable, plain, read_checkpoint, stored_model, versions
from mmmcia.engine.config import fill, fill_from_top_level, load_config
from mmmcia.engine.runner import FROM_DATA, Runner
from mmmcia.engine.show import show_results
from mmmcia.utils.files import PathLike


def configure(
    path: PathLike,
    options: Mapping[str, Any] | None = None,
    *,
    data_root: PathLike | None = None,
    work_dir: PathLike | None = None,
    launcher: str = "none",
) -> Config:
    config = load_config(path, options)
    if data_root is not None:
        fill(config, {"data_root": str(data_root)}, replace=True)
    config.work_dir = str(work_dir or config.get("work_dir") or Path("work_dirs", Path(path).stem))
    config.launcher = launcher
    return config


def train(config: Config, resume: bool | str = False) -> Runner:
    """``resume`` is True for the work folder's last checkpoint, or the path of one."""
    if resume:
        config.resume, config.load_from = True, None if resume is True else resume
    runner = Runner.from_cfg(config)
    runner.train()
    return runner


def test(
    config: Config,
    checkpoint: PathLike,
    options: Mapping[str, Any] | None = None,
    show_dir: PathLike | None = None,
) -> dict[str, Any]:
    """The full report with its provenance; empty on all but the main process.

    The model and its patch are the checkpoint's, so that settings given only at training time hold.
    The config supplies the data and the metric, and ``options`` override both.
    """
    _adopt_model(config, checkpoint)
    config.merge_from_dict({k: v for k, v in (options or {}).items() if k.startswith(("model.", "patch."))})
    fill(config.test_dataloader, {"patch": config.patch}, replace=True)
    config.resume, config.load_from = False, str(checkpoint)
    runner = Runner.from_cfg(config)
    report: dict[str, Any] = plain(runner.test())
    if not dist.is_main_process():
        return {}
    report = {name: value for name, value in report.items() if not name.startswith("solver/")}
    for metric in runner.reporting(runner.test_evaluator):
        report |= metric.report
        if show_dir is not None:
            show_results(Path(show_dir), metric)
    training = {name: runner.training.get(name) for name in ("seed", "epoch", "iter")}
    return report | {
        "provenance": {
            "checkpoint": str(checkpoint),
            "config": plain(runner.cfg.to_dict()),
            "training": training | {"config": json.loads(runner.training.get("settings", "null"))},
            "versions": versions(),
        }
    }


def _adopt_model(config: Config, path: PathLike) -> None:
    checkpoint = read_checkpoint(path)
    own = Config(plain({"model": config.model, "patch": config.patch}))
    fill_from_top_level(own)
    fill(own, {name: checkpoint["meta"].get(name) for name in FROM_DATA})
    # A config is a program that the user chose to run, so a model that it spells out needs no vetting.
    if (stored_model(own.model), stored_model(own.patch)) != (checkpoint["model"], checkpoint["patch"]):
        check_buildable(checkpoint, path)
    config.model, config.patch = checkpoint["model"], checkpoint["patch"]
