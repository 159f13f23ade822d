"""``mmmcia train`` and ``mmmcia test``."""

import gc
import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmengine.config import Config, DictAction
from torch import distributed

from mmmcia.cli.output import report_scores
from mmmcia.config.filling import is_encoder
from mmmcia.engine import run
from mmmcia.utils.errors import InputError
from mmmcia.utils.hardware import resolve_device


@contextmanager
def distributed_run(args: Namespace) -> Iterator[None]:
    """What surrounds a runner's work, on one process or several."""
    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    try:
        yield
    except TypeError as error:  # a config's keys are its classes' arguments, and the user's to mend
        found = re.search(r"(\w+)\.__init__\(\) got an unexpected keyword argument '(\w+)'", str(error))
        if not found:
            raise
        raise InputError(
            f"{found[1]} takes no {found[2]}. To replace an inherited part whole, give it _delete_=True"
        ) from error
    _leave_group()


def train(args: Namespace) -> None:
    config = _configure(args)
    if args.amp:
        if resolve_device(config.get("device")).type != "cuda":
            raise InputError("--amp needs a GPU with CUDA; a CPU uses bf16 where it has it")
        if args.precision in ("bf16", "fp32"):
            raise InputError(f"--amp means fp16: leave out either it or --precision {args.precision}")
        config.optim_wrapper.type = "AmpOptimWrapper"
    if args.auto_scale_lr:
        if "base_batch_size" not in (config.get("auto_scale_lr") or {}):
            raise InputError("--auto-scale-lr needs auto_scale_lr.base_batch_size in the config")
        config.auto_scale_lr.enable = True
    if args.no_validate:
        config.val_cfg = config.val_dataloader = config.val_evaluator = None
    with distributed_run(args):
        run.train(config, args.resume)


def test(args: Namespace) -> None:
    config = _configure(args)
    if args.tta and not config.get("tta_model"):
        config.tta_model = {"type": "mmmcia.AverageEmbeddingTTA"}
    with distributed_run(args):
        if scores := run.test(config, args.checkpoint, options_of(args), args.show_dir):
            report_scores(scores, args.out)


def _leave_group() -> None:
    """End the backend's threads: one still at work when Python exits aborts the process."""
    if distributed.is_available() and distributed.is_initialized():
        gc.collect()  # the runner's model holds the group, and is in a cycle
        distributed.destroy_process_group()


def _configure(args: Namespace) -> Config:
    config = run.configure(
        args.config,
        options_of(args),
        data_root=args.data_root,
        work_dir=args.work_dir,
        launcher=args.launcher,
    )
    if args.precision and not is_encoder(config):
        raise InputError("--precision is a setting of mmmcia.Encoder; for this model, use --amp")
    return config


def options_of(args: Namespace) -> dict[str, Any]:
    if wrong := [option for option in args.cfg_options if "=" not in option]:
        raise InputError(f"--cfg-options takes KEY=VALUE, not {wrong[0]!r}")
    parsed = Namespace()
    DictAction([], "options")(ArgumentParser(), parsed, args.cfg_options)
    flags = {"model.precision": args.precision, "device": args.device}
    return parsed.options | {name: value for name, value in flags.items() if value}
