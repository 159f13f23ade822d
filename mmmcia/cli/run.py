"""``mmmcia train`` and ``mmmcia test``."""

import gc
import os
from argparse import ArgumentParser, Namespace
from typing import Any

from mmengine.config import Config, DictAction
from mmengine.device import get_device
from torch import distributed

from mmmcia.cli.output import report_scores
from mmmcia.engine import run
from mmmcia.utils.errors import InputError


def train(args: Namespace) -> None:
    config = _configure(args)
    if args.amp:
        if get_device() == "cpu":
            raise InputError("--amp needs a GPU, and PyTorch finds none; a CPU uses bf16 where it has it")
        if args.precision in ("bf16", "fp32"):
            raise InputError(f"--amp means fp16: leave out either it or --precision {args.precision}")
        config.optim_wrapper.type = "AmpOptimWrapper"
        config.model.precision = "fp32"  # the model then leaves the choice to the wrapper
    run.train(config, args.resume)
    _leave_group()


def test(args: Namespace) -> None:
    if scores := run.test(_configure(args), args.checkpoint, _options(args), args.show_dir):
        report_scores(scores, args.out)
    _leave_group()


def _leave_group() -> None:
    """End the backend's threads: one still at work when Python exits aborts the process."""
    if distributed.is_available() and distributed.is_initialized():
        gc.collect()  # the runner's model holds the group, and is in a cycle
        distributed.destroy_process_group()


def _configure(args: Namespace) -> Config:
    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    return run.configure(
        args.config, _options(args), data_root=args.data_root, work_dir=args.work_dir, launcher=args.launcher
    )


def _options(args: Namespace) -> dict[str, Any]:
    if wrong := [option for option in args.cfg_options if "=" not in option]:
        raise InputError(f"--cfg-options takes KEY=VALUE, not {wrong[0]!r}")
    parsed = Namespace()
    DictAction([], "options")(ArgumentParser(), parsed, args.cfg_options)
    return parsed.options | ({"model.precision": args.precision} if args.precision else {})
