"""Small stock configs, variants of ours, and the means to watch a run."""

import importlib.util
import json
from pathlib import Path

import numpy as np
import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner
from support import TINY

import mmmcia.models  # noqa: F401 (a plain import of MMPretrain dies beside transformers 5)
from mmmcia.cli import main
from mmmcia.datasets.readers.messytable import read_messytable
from mmmcia.datasets.readers.splits import crops_of_split
from mmmcia.datasets.readers.table import read_table
from mmmcia.engine import run

MMPRETRAIN_TOOLS = Path(importlib.util.find_spec("mmpretrain").origin).parent / ".mim/tools"
RESNET = dict(type="ResNet", depth=18, stem_channels=4, base_channels=4, zero_init_residual=False)
STAGES = RESNET | dict(out_indices=(1, 2, 3), strides=(1, 2, 1, 1))
VIT = dict(
    type="VisionTransformer",
    arch=dict(embed_dims=32, num_layers=2, num_heads=2, feedforward_channels=64),
    img_size=32,
    patch_size=8,
)
GAP = dict(type="GlobalAveragePooling")
GRAPH = dict(type="mmmcia.GraphRelationNeck", in_channels=(8, 16, 32), widths=(8, 8, 16), blocks=1)
TRIPLET, ID_LOSS = dict(type="mmmcia.TripletLoss"), dict(type="mmmcia.IDLoss")
LOSSES = dict(num_classes=8, loss_id=ID_LOSS, loss_metric=TRIPLET)
CENTER = dict(type="mmmcia.CenterPoolingHead", in_channels=32, width=16, level_widths=(8, 8), **LOSSES)
EMBEDDING = dict(type="mmmcia.EmbeddingHead", in_channels=32, **LOSSES)
LINEAR = dict(type="LinearClsHead", in_channels=32, num_classes=8)
ARCFACE = dict(type="ArcFaceClsHead", in_channels=32, num_classes=8)
PK = dict(type="mmmcia.IdentitySampler", identities=4, instances=3)
IMAGENET = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True)


def pipeline(*packed, zoom_out=1):
    keys = ("sample_idx", "img_path", "ori_shape", *packed)
    patch = dict(type="mmmcia.JointPatchGeneration", size=32, zoom_out=zoom_out)
    return [dict(type="LoadImageFromFile"), patch, dict(type="PackInputs", meta_keys=keys)]


def loader(dataset, batch_size=12, sampler=None):
    return dict(
        dataset=dataset, batch_size=batch_size, sampler=sampler or dict(type="DefaultSampler", shuffle=False)
    )


def listed(name, items, *packed, **options):
    """MMPretrain's ``BaseDataset`` on these items."""
    Path(f"{name}.json").write_text(json.dumps(dict(metainfo={}, data_list=items)))
    return dict(type="BaseDataset", ann_file=f"{name}.json", pipeline=pipeline(*packed, **options))


class Data:
    """The generated crops and scenes, in each of the forms that users hold them in."""

    def __init__(self, crops_table, scenes_root):
        self.table, self.scenes_root = crops_table, scenes_root

    def crops(self, split):
        return crops_of_split(read_table(self.table), split)

    def ours(self, split, **options):
        return (
            dict(type="mmmcia.CropDataset", data_root=str(self.table), split=split, pipeline=pipeline())
            | options
        )

    def folders(self, split):
        crops = self.crops(split)
        for image, identity in zip(crops.images, crops.identities, strict=True):
            Path(split, identity).mkdir(parents=True, exist_ok=True)
            Path(split, identity, Path(image).name).write_bytes(Path(image).read_bytes())
        return dict(type="CustomDataset", data_root=split, pipeline=pipeline())

    def items(self, split):
        crops = self.crops(split)
        labels = np.unique(crops.identities, return_inverse=True)[1].tolist()
        return [
            dict(
                img_path=str(image),
                gt_label=label,
                camera=str(camera),
                is_query=bool(camera == crops.cameras[0]),
            )
            for image, label, camera in zip(crops.images, labels, crops.cameras, strict=True)
        ]

    def scenes(self, split):
        return read_messytable(self.scenes_root / f"labels/{split}.json")

    def boxes(self, split):
        return [
            dict(
                img_path=str(v.image),
                bbox=box.tolist(),
                camera=v.camera,
                scene=s.name,
                gt_label=1000 * n + int(code),
            )
            for n, s in enumerate(self.scenes(split))
            for v, codes in zip(s.views, s.split(s.codes()), strict=True)
            for box, code in zip(v.boxes, codes, strict=True)
        ]

    def stock(self, model, train=None, val=None, metric="mmmcia.CGMMetric", **more):
        """A config as MMPretrain's users write them, for two steps."""
        scored = loader(val or self.ours("val"), 40)
        evaluator = dict(type=metric) if isinstance(metric, str) else metric
        settings = dict(
            default_scope="mmpretrain",
            custom_imports=dict(imports=["mmmcia.models"]),
            data_preprocessor=IMAGENET,
            model=model,
            train_dataloader=loader(train or self.ours("train"), sampler=PK),
            train_cfg=dict(by_epoch=False, max_iters=2),
            optim_wrapper=dict(optimizer=dict(type="SGD", lr=0.01)),
            default_hooks=dict(checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=2)),
            log_processor=dict(by_epoch=False),
            randomness=dict(seed=0),
            log_level="ERROR",
            work_dir="stock",
        )
        for phase in ("val", "test"):
            settings |= {f"{phase}_dataloader": scored, f"{phase}_evaluator": evaluator, f"{phase}_cfg": {}}
        return Config(json.loads(json.dumps(settings | more)))

    def our_config(self, text="", task="retrieval", name="config.py"):
        """A file that inherits a task's tiny config, for two steps on small patches."""
        root = self.table if task == "retrieval" else self.scenes_root
        small = "patch = dict(size=32)\ncustom_hooks = []\n" * (task == "retrieval")
        Path("base.py").write_text(
            f"_base_ = {str(TINY[task])!r}\ndata_root = {str(root)!r}\ntrain_cfg = dict(max_iters=2)\n{small}"
        )
        Path(name).write_text(f"_base_ = 'base.py'\n{text}\n")
        return name


def classifier(head, neck=None, backbone=None):
    return dict(
        type="ImageClassifier",
        backbone=backbone or (STAGES if neck == GRAPH else RESNET),
        neck=neck,
        head=head,
    )


def retriever(encoder, head, gallery):
    return dict(type="ImageToImageRetriever", image_encoder=encoder, head=head, prototype=loader(gallery, 40))


class Watch(Hook):
    """Keeps what a run shows: its first weights, its batches and losses, and its last validation."""

    def before_train(self, runner):
        self.runner, self.model, self.batches, self.losses = runner, runner.model, [], []
        self.history = []
        self.first = {name: value.clone() for name, value in runner.model.state_dict().items()}
        self.rates = [group["lr"] for group in runner.optim_wrapper.optimizer.param_groups]

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.batches.append(torch.cat([sample.gt_label for sample in data_batch["data_samples"]]))
        self.losses.append({name: float(value.detach()) for name, value in outputs.items()})

    def before_val(self, runner):
        self.samples = []

    def after_val_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.samples += outputs

    def after_val_epoch(self, runner, metrics=None):
        self.scores = metrics
        self.history.append(metrics)

    @property
    def embeddings(self):
        return torch.cat([sample.pred_feature for sample in self.samples]).cpu().numpy()

    def learned(self, prefix):
        """Whether every matrix under the prefix has moved."""
        now = {k: v for k, v in self.model.named_parameters() if k.startswith(prefix) and v.ndim > 1}
        return bool(now) and not any(value.equal(self.first[name]) for name, value in now.items())


def watched(runner):
    runner.register_hook(watch := Watch())
    runner.train()
    return watch


def stock_run(config):
    """Train under MMEngine's own runner."""
    return watched(Runner.from_cfg(config))


def our_run(path, work_dir="w", **options):
    return watched(run.build_runner(run.configure(path, options, work_dir=work_dir)))


def scored(task, *files):
    """What ``mmmcia score`` says."""
    assert main(["score", task, *map(str, files), "--out", "score.json"]) == 0
    return json.loads(Path("score.json").read_text())


def retrieval_score(crops, embeddings, is_query=None, cameras=True):
    sides = [np.ones(len(crops), bool)] if is_query is None else [is_query, ~is_query]
    for number, rows in enumerate(sides):
        known = {"camera": crops.cameras[rows]} if cameras else {}
        np.savez(f"{number}.npz", embedding=embeddings[rows], identity=crops.identities[rows], **known)
    return scored("retrieval", *(f"{number}.npz" for number in range(len(sides))))


def pixels_of(model, dataset):
    """An ordinary data set as the input of ``model``."""
    images = torch.stack([dataset[index]["inputs"] for index in range(len(dataset))])
    with torch.no_grad():
        return model.eval().data_preprocessor({"inputs": images})["inputs"]
