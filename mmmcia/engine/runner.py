"""MMEngine's runner, with the work-arounds that today's stacks need, and checkpoints that are safe."""

import copy
import json
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from filelock import FileLock, Timeout
from mmengine import dist, runner
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.device import utils as device_choice
from mmengine.registry import MODEL_WRAPPERS

from mmmcia.config.filling import FROM_DATA, fill, fill_from_top_level, in_scope, is_encoder, open_settings
from mmmcia.datasets.facts import facts_of
from mmmcia.datasets.samplers.base import StepSampler
from mmmcia.engine.loaders import built_dataset, completed
from mmmcia.engine.state import last_checkpoint, unwrapped
from mmmcia.models import Encoder
from mmmcia.models.checkpoint import plain, read_checkpoint, without_folders, write_checkpoint
from mmmcia.models.fine_tuning import start_from
from mmmcia.models.weights import load_whole, read_source, state_of
from mmmcia.registry import MODELS, RUNNERS
from mmmcia.utils.errors import InputError
from mmmcia.utils.hardware import resolve_device
from mmmcia.utils.memory import freed_memory_kept
from mmmcia.utils.stack import take_hooks


@RUNNERS.register_module()
class Runner(runner.Runner):
    """Runs our configs and stock ones, on a CPU too, and never unpickles an object."""

    facts: dict[str, Any]  # `facts_of` the data that the model was built for
    _unfilled: dict[str, Any] | None  # the model's config, if it leaves something to the data
    _train_dataloader: Any
    model: Any
    _training = False

    @classmethod
    def from_cfg(cls, cfg: Config | dict[str, Any]) -> "Runner":
        config = copy.deepcopy(cfg if isinstance(cfg, Config) else Config(cfg))
        _use_device(config.get("device"))
        fill_from_top_level(config)
        if config.get("resume") and not config.get("load_from"):
            config.load_from = last_checkpoint(config.work_dir)
        source = config.get("load_from")
        meta = read_source(source).get("meta", {}) if source else {}
        if config.get("resume") and "seed" in meta:
            config.randomness = {**config.get("randomness", {}), "seed": meta["seed"]}
        facts, dataset = {name: meta.get(name) for name in (*FROM_DATA, "identities")}, None
        with in_scope(config):
            unfilled = copy.deepcopy(config.model) if open_settings(config.model, FROM_DATA, MODELS) else None
            if unfilled and "cameras" not in meta:
                facts = facts_of(dataset := built_dataset(config.train_dataloader.dataset))
            fill(config.model, {name: facts[name] for name in FROM_DATA})
        self = super().from_cfg(config)
        self.facts, self._unfilled = facts, unfilled
        if dataset is not None:
            self._train_dataloader = {**self._train_dataloader, "dataset": dataset}
        return self

    def register_hooks(self, default_hooks: Any = None, custom_hooks: Any = None) -> None:
        super().register_hooks(default_hooks, custom_hooks)
        take_hooks(self, "FitHook")

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        if get_device() not in ("cpu", "mps"):
            return super().setup_env(env_cfg)
        # MMEngine's launchers select a GPU whatever the backend.
        with mock.patch.object(torch.cuda, "set_device"):
            return super().setup_env(
                {**env_cfg, "dist_cfg": {**env_cfg.get("dist_cfg", {}), "backend": "gloo"}}
            )

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: torch.nn.Module) -> torch.nn.Module:
        if not self.distributed or get_device() not in ("cpu", "mps"):
            return super().wrap_model(model_wrapper_cfg, model)
        if get_device() == "mps" or self.cfg.get("sync_bn"):
            raise InputError("sync_bn needs CUDA, and several processes need CUDA or the CPU")
        wrapper = model_wrapper_cfg or {  # MMEngine would also pass device_ids
            "broadcast_buffers": False,
            "find_unused_parameters": self.cfg.get("find_unused_parameters", False),
        }
        return MODEL_WRAPPERS.build({"type": "MMDistributedDataParallel", **wrapper, "module": model})

    @staticmethod
    def build_dataloader(dataloader: Any, seed: int | None = None, diff_rank_seed: bool = False) -> Any:
        if isinstance(dataloader, dict):
            dataloader = completed(dataloader, None if diff_rank_seed else seed)
        return runner.Runner.build_dataloader(dataloader, seed, diff_rank_seed)

    def scale_lr(self, optim_wrapper: Any, auto_scale_lr: dict[str, Any] | None = None) -> None:
        """MMEngine takes the batch from the loader, which under our samplers counts steps."""
        sampler, stated = self.train_dataloader.sampler, self._train_dataloader
        if isinstance(sampler, StepSampler):
            self._train_dataloader = {"batch_size": sampler.batch_size / self.world_size}
        super().scale_lr(optim_wrapper, auto_scale_lr)
        self._train_dataloader = stated

    def dump_config(self) -> None:
        """Only once the folder is this run's, and never over the config itself."""
        source = self.cfg.filename
        if self._training and (
            source is None or Path(source).resolve().parent != Path(self.work_dir).resolve()
        ):
            super().dump_config()

    def train(self) -> torch.nn.Module:
        with self._work_dir_locked():
            last = last_checkpoint(self.work_dir)
            if last and not (
                self._resume and Path(self._load_from).resolve().parent == Path(last).resolve().parent
            ):
                raise InputError(f"{last} is from an earlier run: add --resume, or choose another --work-dir")
            self._training = True
            self._suit_data()
            self.dump_config()
            with freed_memory_kept if get_device() == "cpu" else nullcontext():
                return super().train()

    def _work_dir_locked(self) -> AbstractContextManager:
        if not dist.is_main_process():
            return nullcontext()
        try:
            return FileLock(Path(self.work_dir, "train.lock"), timeout=0).acquire()
        except Timeout:
            raise InputError(
                f"another run is training in {self.work_dir}: choose another --work-dir"
            ) from None

    def _suit_data(self) -> None:
        """A model that was built for a checkpoint's identities and cameras is built again for the data's."""
        if not isinstance(unwrapped(self.model), Encoder) and self._unfilled is None:
            return
        known, self.facts = self.facts, facts_of(self.train_dataloader.dataset)
        changed = [name for name, value in known.items() if value is not None and value != self.facts[name]]
        if changed and self._resume:
            raise InputError(
                f"{self._load_from} was trained on other {changed[0].replace('num_classes', 'identities')}, "
                "so it cannot resume on this data. To fine-tune it, name it as load_from"
            )
        if self._unfilled and any(known[name] != self.facts[name] for name in FROM_DATA):
            self.cfg.model = copy.deepcopy(self._unfilled)
            fill(self.cfg.model, {name: self.facts[name] for name in FROM_DATA})
            self.model = self.wrap_model(self.cfg.get("model_wrapper_cfg"), self.build_model(self.cfg.model))

    def _init_model_weights(self) -> None:
        if self._load_from and (self._resume or isinstance(unwrapped(self.model), Encoder)):
            return  # nothing is downloaded only to be replaced
        safe = dict.fromkeys(("https://", "http://", ""), lambda source, *_, **__: read_source(source))
        with mock.patch.dict(runner.CheckpointLoader._schemes, safe):  # for a stock model's `init_cfg`
            super()._init_model_weights()

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        model, fine_tuning = unwrapped(self.model), self._training and not self._resume
        checkpoint = read_source(filename) if fine_tuning else read_checkpoint(filename, stock=True)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        if not fine_tuning:
            load_whole(model, checkpoint["state_dict"], filename)
        elif isinstance(model, Encoder):
            identities = checkpoint.get("meta", {}).get("identities")
            start_from(model, checkpoint, filename, identities in (None, self.facts["identities"]))
        else:  # as in MMEngine: what does not fit is logged
            runner.load_state_dict(
                model, checkpoint.get("state_dict") or state_of(checkpoint), logger=self.logger
            )
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}")
        return checkpoint

    def resume(self, filename: str, *args: Any, **kwargs: Any) -> None:
        checkpoint = self.load_checkpoint(filename)
        if "optimizer" not in checkpoint or (self.param_schedulers and "param_schedulers" not in checkpoint):
            raise InputError(
                f"{filename} holds no optimiser or schedule, so training cannot resume from it; use load_from"
            )
        self.train_loop._iter = checkpoint["meta"]["iter"]
        self.train_loop._epoch = checkpoint["meta"]["epoch"]
        self.optim_wrapper.load_state_dict(checkpoint["optimizer"])
        for scheduler, state in zip(
            _flat(self.param_schedulers), _flat(checkpoint.get("param_schedulers")), strict=False
        ):
            scheduler.load_state_dict(state)
        self.message_hub.update_info_dict(_best_scores(checkpoint.get("best", {})))
        self.logger.info(f"Resumed at iteration {self.iter}")

    @dist.master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        file_client_args: Any = None,
        save_optimizer: bool = True,
        save_param_scheduler: bool = True,
        meta: dict[str, Any] | None = None,
        by_epoch: bool = True,
        backend_args: Any = None,
    ) -> None:
        if file_client_args or backend_args or "://" in str(out_dir):
            raise InputError("mmmcia.Runner saves checkpoints only to a folder on disk")
        model = unwrapped(self.model)
        meta = {"epoch": self.epoch, "iter": self.iter, **(meta or {}), "seed": self.seed, **self.facts}
        meta["settings"] = json.dumps(without_folders(plain(self.cfg.to_dict())))
        content = {"state_dict": model.state_dict(), "meta": meta}
        if is_encoder(self.cfg) and self.cfg.get("patch"):
            content |= {"model": self.cfg.model, "patch": self.cfg.patch}
        else:  # what MMPretrain's inferencers and our fine-tuning read
            meta["dataset_meta"] = getattr(self.train_dataloader.dataset, "metainfo", {})
            given = self.cfg.model.get("data_preprocessor") or self.cfg.get("data_preprocessor") or {}
            meta["cfg"] = Config(without_folders(plain({"data_preprocessor": given}))).pretty_text
        if save_optimizer:
            content["optimizer"] = self.optim_wrapper.state_dict()
            content["best"] = _best_scores(self.message_hub.runtime_info)
        if save_param_scheduler:
            # A schedule's ends stay those of the config, so that a resumed run can be made longer.
            content["param_schedulers"] = [
                plain(s.state_dict(), ("begin", "end")) for s in _flat(self.param_schedulers)
            ]
        self.call_hook("before_save_checkpoint", checkpoint=content)
        write_checkpoint(Path(out_dir, filename), **content)


def _use_device(name: str | None) -> None:
    """MMEngine chooses its device once, at import, and has no setting for it."""
    device = resolve_device(name)
    device_choice.DEVICE = device.type
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)


def _flat(schedulers: Any) -> list[Any]:
    """MMEngine keeps a list for each optimiser where there are several."""
    return (
        [s for own in schedulers.values() for s in own] if isinstance(schedulers, dict) else schedulers or []
    )


def _best_scores(info: dict[str, Any]) -> dict[str, Any]:
    """What ``save_best`` compares with. Its paths are left out: the hook deletes what they name."""
    return {name: value for name, value in info.items() if name.startswith("best_score")}
