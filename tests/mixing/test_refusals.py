"""What cannot work, or cannot be honoured, stops before the first step and says what to use."""

from pathlib import Path

import pytest
from mixing.set_ups import (
    CENTER,
    EMBEDDING,
    GAP,
    GRAPH,
    LINEAR,
    PK,
    STAGES,
    VIT,
    classifier,
    listed,
    loader,
    pipeline,
    retriever,
    stock_run,
)
from mmengine.runner import Runner

from mmmcia.engine.state import last_checkpoint
from mmmcia.registry import MODELS
from mmmcia.utils.errors import InputError

P3DE = dict(type="mmmcia.P3DENeck", embed_dims=32)
MIXUP = dict(train_cfg=dict(augments=dict(type="Mixup", alpha=1.0)))


def encoder(head, neck=None, backbone=STAGES):
    return dict(type="mmmcia.Encoder", backbone=backbone, neck=neck, head=head)


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (classifier(EMBEDDING, P3DE, VIT), "the model must be mmmcia.Encoder"),
        (classifier(EMBEDDING, GRAPH), "EmbeddingHead would ignore.*CenterPoolingHead.*flatten=True.*=32"),
        (classifier(LINEAR, [GRAPH, GAP], STAGES), "GlobalAveragePooling would ignore"),
        (retriever([STAGES, GRAPH, GAP], LINEAR, {}), "GlobalAveragePooling would ignore"),
        (encoder(EMBEDDING, GRAPH), "EmbeddingHead would ignore"),
        (classifier(CENTER | dict(level_widths=(8,)), GRAPH), "level_widths has 1 entries"),
        (classifier(EMBEDDING) | MIXUP, "remove batch_augments, or train with IDLoss alone"),
        (
            classifier(LINEAR | dict(loss=dict(type="mmmcia.CircleLoss")), GAP),
            "loss_id of mmmcia.EmbeddingHead",
        ),
        (encoder(EMBEDDING, P3DE), "not ResNet.*model.neck=None"),
        (retriever(encoder(EMBEDDING, P3DE, VIT), LINEAR, {}), "passes no camera"),
        (
            encoder(EMBEDDING) | dict(data_preprocessor=dict(batch_augments={"a": 1})),
            "use an ImageClassifier",
        ),
    ],
)
def test_a_model_whose_parts_do_not_suit_is_not_built(model, advice):
    with pytest.raises(InputError, match=advice):
        MODELS.build(model | {"_scope_": "mmpretrain"})


def joined(data):
    return dict(type="ConcatDataset", datasets=[data.ours("train"), data.ours("train")])


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        (lambda d: dict(train_dataloader=loader(d.ours("train"), 8, PK)), "batch_size=12, not 8"),
        (lambda d: dict(train=d.ours("train", pipeline=None)), "give the data set a pipeline"),
        (lambda d: dict(train=joined(d)), "use mmmcia.ConcatDataset"),
        (lambda d: dict(val=listed("val", d.items("val"), "camera")), "is_query.*meta_keys"),
        (lambda d: dict(val=listed("val", d.items("val"), "is_query")), "camera.*meta_keys"),
        (
            lambda d: dict(val=listed("val", d.boxes("val"), "bbox"), metric="mmmcia.IPAAMetric"),
            "scene.*meta_keys",
        ),
        (lambda d: dict(metric="mmmcia.IPAAMetric"), "use mmmcia.CGMMetric"),
        (
            lambda d: dict(train=d.folders("train") | dict(pipeline=pipeline(zoom_out=2))),
            "zoom_out needs a box",
        ),
        (
            lambda d: dict(train_dataloader=loader(d.ours("train"), 1, dict(type="mmmcia.ViewPairSampler"))),
            "use IdentitySampler",
        ),
    ],
)
def test_a_stock_runner_stops_before_its_first_step(data, settings, advice):
    with pytest.raises(InputError, match=advice):
        stock_run(data.stock(classifier(EMBEDDING), **settings(data)))
    assert not list(Path("stock").glob("*.pth"))


def test_class_scores_need_a_classifier(data):
    with pytest.raises(InputError, match="Accuracy reads class scores"):
        stock_run(data.stock(classifier(EMBEDDING | dict(loss_id=None)), metric="Accuracy"))


def test_p3de_refuses_cameras_that_it_was_not_told_of(data):
    boxes = listed("train", [box | dict(camera="roof") for box in data.boxes("train")], "bbox", "camera")
    with pytest.raises(InputError, match=r"camera 'roof', and model\.neck\.cameras lists"):
        stock_run(data.stock(encoder(EMBEDDING, P3DE, VIT), boxes))


def test_averaging_class_scores_does_not_pass_for_averaging_embeddings(data):
    config = data.stock(dict(type="AverageClsScoreTTA", module=classifier(LINEAR, GAP)))
    with pytest.raises(InputError, match=r"use mmmcia\.AverageEmbeddingTTA"):
        Runner.from_cfg(config).test()


@pytest.mark.parametrize(
    ("task", "options", "advice"),
    [
        ("retrieval", ["train_dataloader.batch_size=2"], "batch_size=1, not 2"),
        ("association", ["train_dataloader.batch_size=2"], "batch_size=1, not 2"),
        ("retrieval", ["train_dataloader.num_batch_per_epoch=2"], "see max_iters"),
        ("retrieval", ["max_epochs=3"], "nothing reads the option max_epochs"),
        ("retrieval", ["calibration=cameras.json"], "no data set of this config reads it"),
        ("retrieval", ["default_hooks.checkpoint.keep=3"], "cannot honour keep"),
        ("retrieval", ["default_hooks.checkpoint.save_best=map"], "no figure is named map; choose from mAP"),
        ("retrieval", ["val_evaluator.type=Accuracy"], "use mmmcia.CGMMetric"),
        ("retrieval", ["val_evaluator.type=IPAAMetric"], "use mmmcia.CGMMetric"),
        ("association", ["model.neck.type=Nothing"], "no model is registered as 'Nothing'"),
        ("retrieval", ["model.neck=Nothing"], "set model.neck.type"),
        ("retrieval", ["model.head.margin=1"], "Head takes no margin"),
        ("retrieval", ["device=gpu"], "unknown device 'gpu'; use cpu, cuda"),
    ],
)
def test_our_tools_name_the_setting(data, mmmcia, task, options, advice):
    assert advice in mmmcia(
        "train", data.our_config(task=task), "--work-dir", "w", "--cfg-options", *options, fails=True
    )
    assert not last_checkpoint("w")


def test_a_stock_sampler_needs_the_size_of_a_batch(data, mmmcia):
    path = data.our_config("train_dataloader = dict(sampler=dict(_delete_=True, type='DefaultSampler'))")
    assert "set train_dataloader.batch_size" in mmmcia("train", path, fails=True)
