"""Train and test from a config: what ``tools/train.py`` and ``tools/test.py`` do."""

import copy
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import dist
from mmengine.config import Config

from mmmcia.config.filling import FROM_DATA, fill, fill_from_top_level, in_scope, is_encoder
from mmmcia.config.loading import dictionaries, load_config, set_data_root
from mmmcia.engine.runner import Runner
from mmmcia.engine.show import show_results
from mmmcia.engine.state import last_checkpoint
from mmmcia.evaluation.base import reporting
from mmmcia.models.checkpoint import (
    check_buildable,
    plain,
    read_checkpoint,
    rebuildable,
    stored_model,
    versions,
    without_folders,
)
from mmmcia.registry import RUNNERS
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike

_FLIPS = [{"type": "RandomFlip", "prob": probability} for probability in (0.0, 1.0)]


def configure(
    path: PathLike,
    options: Mapping[str, Any] | None = None,
    *,
    data_root: PathLike | None = None,
    work_dir: PathLike | None = None,
    launcher: str = "none",
) -> Config:
    """A file or a shipped config by name, with what the command line changes. Nothing is filled in yet."""
    config = load_config(path, options)
    if data_root is not None:
        set_data_root(config, data_root)
    config.work_dir = str(work_dir or config.get("work_dir") or Path("work_dirs", Path(path).stem))
    config.launcher = launcher
    return config


def build_runner(config: Config) -> Any:
    """Ours, unless the config names another."""
    return RUNNERS.build(config) if config.get("runner_type") else Runner.from_cfg(config)


def train(config: Config, resume: bool | str = False) -> Runner:
    """``resume`` is True for the work folder's last checkpoint, or the path of one.

    With True and no checkpoint yet, the run starts as it would without, from any ``load_from``.
    """
    if resume and (resume is not True or last_checkpoint(config.work_dir)):
        config.resume, config.load_from = True, None if resume is True else resume
    runner = build_runner(config)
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
    if not config.get("test_dataloader"):
        raise InputError("this config has no test_dataloader")
    content = read_checkpoint(checkpoint, stock=True)
    if "model" in content:
        _adopt_model(config, content, checkpoint, options or {})
    if config.get("tta_model"):
        _augment_at_test_time(config)
    config.resume, config.load_from = False, str(checkpoint)
    runner = build_runner(config)
    report: dict[str, Any] = plain(runner.test())
    if not dist.is_main_process():
        return {}
    report = {name: value for name, value in report.items() if not name.startswith("solver/")}
    ours = reporting(runner.test_evaluator)
    if show_dir is not None and not ours:
        raise InputError("--show-dir draws what mmmcia.IPAAMetric or mmmcia.CGMMetric found; add one of them")
    for metric in ours:
        report |= metric.report
        if show_dir is not None:
            names = {"checkpoint": checkpoint, "config": config.filename, "data": config.get("data_root")}
            show_results(Path(show_dir), metric, {k: Path(v).name for k, v in names.items() if v})
    meta = content["meta"]
    training = {name: meta.get(name) for name in ("seed", "epoch", "iter")}
    provenance = {
        "checkpoint": str(checkpoint),
        "config": runner.cfg.to_dict(),
        "training": training | {"config": json.loads(meta.get("settings", "null"))},
        "versions": versions(),
    }
    return report | {"provenance": without_folders(plain(provenance))}


def _adopt_model(
    config: Config, checkpoint: dict[str, Any], path: PathLike, options: Mapping[str, Any]
) -> None:
    """Put the checkpoint's model and patch in the config, under the ``options`` that name either."""
    own = copy.deepcopy(config)
    if own.get("patch", {}).get("size", 224) is None:  # it came from the training data
        own.patch.size = checkpoint["patch"].get("size")
    fill_from_top_level(own)
    with in_scope(own):
        fill(own.model, {name: checkpoint["meta"].get(name) for name in FROM_DATA})
    # A config is a program that the user chose to run, so a model that it spells out needs no vetting.
    if (stored_model(own.model), stored_model(own.get("patch", {}))) != (
        checkpoint["model"],
        checkpoint["patch"],
    ):
        check_buildable(checkpoint, path)
    config.model, config.patch = rebuildable(checkpoint["model"]), checkpoint["patch"]
    config.pop("data_preprocessor", None)
    config.merge_from_dict({k: v for k, v in options.items() if k.startswith(("model.", "patch."))})
    if unread := [name for name in options if "data_preprocessor" in name]:
        raise InputError(f"{unread[0]} cannot apply: the checkpoint holds the pixel statistics")
    for part in dictionaries(config.test_dataloader):
        if part.get("patch"):
            part["patch"] = config.patch


def _augment_at_test_time(config: Config) -> None:
    """As MMPretrain's ``--tta``: by default, each crop is also seen mirrored."""
    kind, dataset = str(config.tta_model["type"]).rpartition(".")[2], config.test_dataloader.dataset
    usual = kind in ("AverageClsScoreTTA", "AverageEmbeddingTTA")
    if is_encoder(config) and usual and not config.get("tta_pipeline"):
        config.model.flip = True
        return
    if not dataset.get("pipeline"):
        raise InputError(
            "this tta_model or tta_pipeline needs a test set with a pipeline; or set model.flip=True"
        )
    *steps, pack = dataset.pipeline
    dataset.pipeline = config.get("tta_pipeline") or [
        *steps,
        {"type": "TestTimeAug", "transforms": [_FLIPS, [pack]]},
    ]
    fill_from_top_level(config)
    wrapper = {"type": "mmmcia.AverageEmbeddingTTA"} if usual else config.tta_model
    config.model = {**wrapper, "module": config.model}
