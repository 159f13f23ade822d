"""MMEngine's runner, with the work-arounds that today's stacks need."""

import copy
import json
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from mmengine import dist, runner
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.model import MMDistributedDataParallel, is_model_wrapper

from mmmcia.datasets.base import PatchDataset
from mmmcia.engine.checkpoint import plain, read_checkpoint, write_checkpoint
from mmmcia.engine.config import fill, fill_from_top_level
from mmmcia.engine.preflight import check_images
from mmmcia.evaluation.base import ReportingMetric
from mmmcia.models import Encoder
from mmmcia.models.weights import load_whole
from mmmcia.registry import DATASETS, RUNNERS
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import read_text
from mmmcia.utils.memory import freed_memory_kept

FROM_DATA = ("cameras", "num_classes")


@RUNNERS.register_module()
class Runner(runner.Runner):
    """Fills the config from the data, checks the data, and reads and writes our checkpoints."""

    facts: dict[str, Any]  # the cameras and classes that the model was built for
    fitted: dict[str, Any]  # settings learned on validation data
    training: dict[str, Any]  # how the loaded checkpoint was trained
    _checkpoint: dict[str, Any] | None

    @classmethod
    def from_cfg(cls, cfg: Config | dict[str, Any]) -> "Runner":
        config = copy.deepcopy(cfg if isinstance(cfg, Config) else Config(cfg))
        fill_from_top_level(config)
        if config.get("resume") and not config.get("load_from"):
            config.load_from = last_checkpoint(config.work_dir)
        checkpoint = dataset = None
        if config.get("load_from"):
            checkpoint = read_checkpoint(config.load_from)
            known = checkpoint["meta"]
            if config.get("resume") and "seed" in known:
                config.randomness = {**config.get("randomness", {}), "seed": known["seed"]}
        else:
            dataset = DATASETS.build(config.train_dataloader.dataset)
            known = dataset.metainfo
        facts = {name: known.get(name) for name in FROM_DATA}
        fill(config.model, facts)
        self = super().from_cfg(config)
        self.facts, self.fitted, self.training, self._checkpoint = facts, {}, {}, checkpoint
        if dataset is not None:
            self._train_dataloader = {**self._train_dataloader, "dataset": dataset}
        return self

    @property
    def encoder(self) -> Encoder:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        if get_device() != "cpu":
            return super().setup_env(env_cfg)
        # MMEngine's launchers select a GPU whatever the backend.
        with mock.patch.object(torch.cuda, "set_device"):
            return super().setup_env(
                {**env_cfg, "dist_cfg": {**env_cfg.get("dist_cfg", {}), "backend": "gloo"}}
            )

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: torch.nn.Module) -> torch.nn.Module:
        if not self.distributed or get_device() != "cpu":
            return super().wrap_model(model_wrapper_cfg, model)
        unused = self.cfg.get("find_unused_parameters", False)  # MMEngine would also pass device_ids
        return MMDistributedDataParallel(module=model, broadcast_buffers=False, find_unused_parameters=unused)

    @staticmethod
    def build_dataloader(dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(dataloader, dict) and dataloader.get("num_workers"):
            # Or each epoch, however short, would start its workers anew.
            dataloader = {"persistent_workers": True, **dataloader}
        return runner.Runner.build_dataloader(dataloader, *args, **kwargs)

    def dump_config(self) -> None:
        source = self.cfg.filename
        if source is None or Path(source).resolve().parent != Path(self.work_dir).resolve():
            super().dump_config()

    def train(self) -> torch.nn.Module:
        if not self._resume and (last := last_checkpoint(self.work_dir)):
            raise InputError(f"{last} is from an earlier run: add --resume, or choose another --work-dir")
        datasets = [self.train_dataloader.dataset, *([self.val_dataloader.dataset] if self.val_loop else [])]
        self._check_facts(datasets[0].metainfo)
        for index, dataset in enumerate(datasets):
            if isinstance(dataset, PatchDataset):
                dataset.check_labels(scored=index > 0)
                if not (self._resume and self._checkpoint):  # a resumed run has checked them already
                    check_images(dataset)
        with freed_memory_kept if get_device() == "cpu" else nullcontext():
            return super().train()

    def _check_facts(self, metainfo: dict[str, Any]) -> None:
        used = {
            "cameras": self.encoder.cameras,
            "num_classes": getattr(self.encoder.head, "classifier", None),
        }
        for name in FROM_DATA:
            if used[name] and self.facts[name] != metainfo.get(name):
                raise InputError(
                    f"{self._load_from} has {name}={self.facts[name]}, and the data {metainfo.get(name)}. "
                    "To start from its backbone alone, name it as model.pretrained"
                )

    def validate(self, last: bool) -> None:
        """Validate, if the config does. The ``last`` time also fits what the checkpoint will carry."""
        if self.val_loop is None:
            return
        # Each process has BN statistics of its own, and it is the first one's that are saved.
        for buffer in self.encoder.buffers():
            dist.broadcast(buffer)
        for metric in self.reporting(self.val_evaluator):
            metric.fitted, metric.fitting, metric.brief = self.fitted, last, not last
        self.val_loop.run()

    def test(self) -> dict[str, float]:
        for metric in self.reporting(self.test_evaluator):
            metric.fitted = self.fitted
        return super().test()

    @staticmethod
    def reporting(evaluator: Any) -> list[ReportingMetric]:
        return [metric for metric in evaluator.metrics if isinstance(metric, ReportingMetric)]

    def _init_model_weights(self) -> None:
        if not self._load_from:  # nothing is downloaded only to be replaced
            super()._init_model_weights()

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        ready, self._checkpoint = self._checkpoint if filename == self._load_from else None, None
        checkpoint = ready or read_checkpoint(filename)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        load_whole(self.encoder, checkpoint["state_dict"], filename)
        self.training = checkpoint["meta"]
        if isinstance(self._train_loop, dict | None):  # further training outdates them
            self.fitted.update(checkpoint["fitted"])
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}")
        return checkpoint

    def resume(self, filename: str, *args: Any, **kwargs: Any) -> None:
        checkpoint = self.load_checkpoint(filename)
        if "optimizer" not in checkpoint:
            raise InputError(
                f"{filename} holds no optimiser, so training cannot resume from it; use load_from"
            )
        self.train_loop._iter = checkpoint["meta"]["iter"]
        self.train_loop._epoch = self.iter // len(self.train_dataloader)
        self.optim_wrapper.load_state_dict(checkpoint["optimizer"])
        for scheduler, state in zip(
            self.param_schedulers or [], checkpoint["param_schedulers"], strict=False
        ):
            scheduler.load_state_dict(state)
        self.message_hub.update_info_dict(_best_scores(checkpoint["best"]))
        self.logger.info(f"Resumed at epoch {self.epoch}, iteration {self.iter}")

    @dist.master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        file_client_args: Any = None,
        save_optimizer: bool = True,
        meta: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        settings = json.dumps(plain(self.cfg.to_dict()))
        meta = {
            "epoch": self.epoch,
            "iter": self.iter,
            **(meta or {}),
            "seed": self.seed,
            "settings": settings,
        }
        content = {"state_dict": self.encoder.state_dict(), "meta": meta | self.facts, "fitted": self.fitted}
        if save_optimizer:
            content["optimizer"] = self.optim_wrapper.state_dict()
            # A schedule's ends stay those of the config, so that a resumed run can be made longer.
            content["param_schedulers"] = [
                plain(s.state_dict(), ("begin", "end")) for s in self.param_schedulers or []
            ]
            content["best"] = _best_scores(self.message_hub.runtime_info)
        self.call_hook("before_save_checkpoint", checkpoint=content)
        write_checkpoint(Path(out_dir, filename), model=self.cfg.model, patch=self.cfg.patch, **content)


def _best_scores(info: dict[str, Any]) -> dict[str, Any]:
    """What ``save_best`` compares with. Its paths are left out: the hook deletes what they name."""
    return {name: value for name, value in info.items() if name.startswith("best_score")}


def last_checkpoint(work_dir: str) -> str | None:
    """The newest whole checkpoint of a work folder, which may have moved since."""
    pointer = Path(work_dir, "last_checkpoint")
    if not pointer.is_file():
        return None
    named = Path(read_text(pointer).strip())
    return str(beside if (beside := pointer.with_name(named.name)).is_file() else named)
