"""The mixing table of docs/mixing.md: each pairing, and its effect."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from mixing.set_ups import (
    ARCFACE,
    CENTER,
    EMBEDDING,
    GAP,
    GRAPH,
    ID_LOSS,
    LINEAR,
    MMPRETRAIN_TOOLS,
    RESNET,
    STAGES,
    TRIPLET,
    VIT,
    classifier,
    listed,
    loader,
    our_run,
    pipeline,
    pixels_of,
    retrieval_score,
    retriever,
    scored,
    stock_run,
)
from support import ROOT, Touches, assert_same_weights, run_program, weights
from torch.nn import functional as F

from mmmcia.apis import load_model
from mmmcia.datasets.readers.embeddings import instance_keys
from mmmcia.engine.run import configure
from mmmcia.engine.state import last_checkpoint
from mmmcia.models.tensor_files import read_tensors
from mmmcia.registry import MODELS
from mmmcia.utils.images import read_image

ROWS = {}


def row(part, host):
    assert (part, host) not in ROWS, "the second check would never run"
    return lambda check: ROWS.setdefault((part, host), check)


def figures(scores, names=("mAP", "CMC@1", "mCGM")):
    return pytest.approx([scores[name] for name in names], abs=1e-3)


def is_p_by_k(batches, p=4, k=3):
    return all(sorted(labels.unique(return_counts=True)[1].tolist()) == [k] * p for labels in batches)


def saved(path):
    return json.loads(Path(path).read_text())


# Our parts in their configs, under MMEngine's own runner


@row("IdentitySampler", "CustomDataset")
def _(data, mmmcia):
    seen = stock_run(data.stock(classifier(LINEAR, GAP), data.folders("train")))
    assert len(seen.batches) == 2 and is_p_by_k(seen.batches)


@row("GraphRelationNeck, CenterPoolingHead", "ImageClassifier")
def _(data, mmmcia):
    seen = stock_run(data.stock(classifier(CENTER, GRAPH)))
    assert all(map(seen.learned, ("neck.graphs", "head.graph", "head.regions", "backbone")))
    assert seen.losses[0]["loss_triplet"] > 0 and seen.losses[0]["loss_id"] > 0
    assert seen.embeddings.shape == (72, seen.model.head.out_channels)


@row("GraphRelationNeck with flatten=True", "LinearClsHead")
def _(data, mmmcia):
    seen = stock_run(data.stock(classifier(LINEAR, GRAPH | dict(flatten=True), STAGES)))
    assert seen.learned("neck.graphs")


@row("GraphRelationNeck, CenterPoolingHead", "ImageToImageRetriever")
def _(data, mmmcia):
    seen = stock_run(data.stock(retriever([STAGES, GRAPH], CENTER, data.ours("val"))))
    model = seen.model
    backbone, neck = model.image_encoder
    with torch.no_grad():
        expected = model.head(neck(backbone(pixels_of(model, seen.runner.val_dataloader.dataset))))
    assert seen.learned("image_encoder.1.graphs")
    torch.testing.assert_close(model.prototype_vecs, expected, atol=1e-4, rtol=1e-4)


@row("EmbeddingHead", "ImageToImageRetriever")
def _(data, mmmcia):
    model = retriever([RESNET, GAP], EMBEDDING | dict(out_channels=5), data.ours("val"))
    seen = stock_run(data.stock(model, metric=dict(type="RetrievalRecall", topk=1)))
    vectors = F.normalize(seen.model.prototype_vecs)
    assert vectors.shape == (72, 5)  # it ranks by the head's projection
    scores = torch.stack([sample.pred_score for sample in seen.samples])
    torch.testing.assert_close(scores, vectors @ vectors.T, atol=1e-4, rtol=0)


@row("Encoder as image_encoder", "ImageToImageRetriever with ArcFaceClsHead")
def _(data, mmmcia):
    encoder = dict(
        type="mmmcia.Encoder", backbone=RESNET, head=dict(type="mmmcia.EmbeddingHead", in_channels=32)
    )
    seen = stock_run(data.stock(retriever(encoder, ARCFACE, data.ours("val"))))
    assert seen.learned("image_encoder.backbone") and seen.embeddings.shape == (72, 32)


@row("TripletLoss, IDLoss", "the loss of a stock head")
def _(data, mmmcia):
    for head, loss in ((dict(type="ClsHead"), TRIPLET), (LINEAR, ID_LOSS)):
        seen = stock_run(data.stock(classifier(head | dict(loss=loss), GAP), work_dir=loss["type"]))
        dataset = seen.runner.train_dataloader.dataset
        samples = [dataset[index]["data_samples"] for index in range(len(dataset))]
        pixels, labels = (
            pixels_of(seen.model, dataset),
            torch.from_numpy(dataset.labels).to(seen.runner.model.data_preprocessor.device),
        )
        found = seen.model.loss(pixels, [sample.to(labels.device) for sample in samples])["loss"]
        assert found == MODELS.build(loss)(seen.model(pixels), labels) > 0 and seen.learned("backbone")


@row("EmbeddingHead", "Accuracy")
def _(data, mmmcia):
    seen = stock_run(data.stock(classifier(EMBEDDING), val=data.ours("train"), metric="Accuracy"))
    head = seen.model.head.cpu()
    guesses = head.classifier(head.bn_neck(torch.from_numpy(seen.embeddings))).argmax(1).numpy()
    right = guesses == seen.runner.val_dataloader.dataset.labels
    assert [int(sample.pred_label) for sample in seen.samples] == guesses.tolist()
    assert seen.scores["accuracy/top1"] == pytest.approx(100 * right.mean(), abs=1e-3)


@row("EmbeddingHead with IDLoss", "Mixup")
def _(data, mmmcia):
    model = classifier(EMBEDDING | dict(loss_metric=None, num_classes=12))
    config = data.stock(model | dict(train_cfg=dict(augments=dict(type="Mixup", alpha=5.0))))
    config.data_preprocessor.num_classes = 12
    seen = stock_run(config)
    mixed = seen.model.data_preprocessor(next(iter(seen.runner.train_dataloader)), True)
    head, soft = seen.model.head, torch.stack([sample.gt_score for sample in mixed["data_samples"]])
    logits = head.classifier(head.bn_neck(seen.model(mixed["inputs"])))
    expected = F.cross_entropy(logits, soft, label_smoothing=0.1 * 12 / 11)
    assert soft.amax(1).min() < 1 and seen.model.loss(**mixed)["loss_id"] == expected


@row("CropDataset with a pipeline", "CGMMetric")
def _(data, mmmcia):
    crops = data.crops("val")
    seen = stock_run(data.stock(classifier(EMBEDDING), val=data.ours("val", query_camera=crops.cameras[0])))
    ordered = seen.runner.val_dataloader.dataset.crops
    expected = retrieval_score(ordered, seen.embeddings, ordered.cameras == crops.cameras[0])
    assert figures(seen.scores) == [expected[name] for name in ("mAP", "CMC@1", "mCGM")]


@row("CGMMetric", "BaseDataset with camera and is_query, after a stock head")
def _(data, mmmcia):
    crops = data.crops("val")
    seen = stock_run(
        data.stock(classifier(LINEAR, GAP), val=listed("val", data.items("val"), "camera", "is_query"))
    )
    with torch.no_grad():
        (pooled,) = seen.model.extract_feat(pixels_of(seen.model, seen.runner.val_dataloader.dataset))
    expected = retrieval_score(crops, pooled.cpu().numpy(), crops.cameras == crops.cameras[0])
    assert figures(seen.scores) == [expected[name] for name in ("mAP", "CMC@1", "mCGM")]


@row("CGMMetric", "ImageToImageRetriever on InShop")
def _(data, mmmcia):
    crops = data.crops("val")
    asking = crops.cameras == crops.cameras[0]
    lines = [
        f"{i} id_{n} {'query' if q else 'gallery'}"
        for i, n, q in zip(crops.images, crops.identities, asking, strict=True)
    ]
    Path("list.txt").write_text("\n".join(["72", "image_name item_id evaluation_status", *lines]))
    shop = dict(type="InShop", data_root=".", ann_file="list.txt", pipeline=pipeline())
    model = retriever([RESNET, GAP], ARCFACE, shop | dict(split="gallery"))
    metrics = [dict(type="mmmcia.CGMMetric"), dict(type="RetrievalRecall", topk=1)]
    seen = stock_run(data.stock(model, val=shop | dict(split="query"), metric=metrics))
    embeddings = np.empty((72, 32), np.float32)
    embeddings[asking], embeddings[~asking] = seen.embeddings, seen.model.prototype_vecs.cpu()
    expected = retrieval_score(crops, embeddings, asking, cameras=False)
    assert seen.scores["mAP"] == pytest.approx(expected["mAP"], abs=1e-3)
    assert seen.scores["CMC@1"] == pytest.approx(seen.scores["retrieval/Recall@1"], abs=1e-3)


def association_score(data, scenes, embeddings):
    keys = np.array([key for scene in scenes for key in instance_keys(scene)], str)
    np.savez("e.npz", embedding=embeddings, **dict(zip(("scene", "camera", "instance"), keys.T, strict=True)))
    return scored("association", data.scenes_root / "labels/val.json", "e.npz")


@row("P3DENeck, JointPatchGeneration, IPAAMetric", "BaseDataset with bbox, camera and scene")
def _(data, mmmcia):
    neck = dict(type="mmmcia.P3DENeck", embed_dims=32, image_size=(480, 270))
    head = dict(type="mmmcia.EmbeddingHead", in_channels=32, loss_metric=TRIPLET)
    model = dict(type="mmmcia.Encoder", backbone=VIT, neck=neck, head=head, precision="fp32")
    train, val = (listed(s, data.boxes(s), "bbox", "camera", "scene", zoom_out=2) for s in ("train", "val"))
    config = data.stock(model, train, val, dict(type="mmmcia.IPAAMetric", solve=False))
    seen, scenes = stock_run(config), data.scenes("val")
    assert seen.learned("neck") and is_p_by_k(seen.batches)
    names = "AP", "FPR-95", "IPAA-80"
    assert figures(seen.scores, names) == [
        association_score(data, scenes, seen.embeddings)[name] for name in names
    ]
    # Whole frames through our own path give the same embeddings, so camera, box and zoom-out all arrived.
    config.dump("stock.py")
    mmmcia("train", "stock.py", "--work-dir", "w")
    (whole,) = load_model(last_checkpoint("w"), precision="fp32").embed_each([scenes[0].views])
    np.testing.assert_allclose(seen.embeddings, whole, atol=0.02)


@row("SceneDataset with a pipeline", "ImageClassifier with IPAAMetric")
def _(data, mmmcia):
    scenes = dict(type="mmmcia.SceneDataset", data_root=str(data.scenes_root), pipeline=pipeline(zoom_out=2))
    head = dict(type="mmmcia.EmbeddingHead", in_channels=32, loss_metric=TRIPLET)
    train, val = (scenes | dict(split=split) for split in ("train", "val"))
    seen = stock_run(data.stock(classifier(head), train, val, "mmmcia.IPAAMetric"))
    assert seen.scores["AP"] == pytest.approx(
        association_score(data, data.scenes("val"), seen.embeddings)["AP"]
    )
    assert seen.runner.val_evaluator.metrics[0].report["solver"]["geometry"] == "calibrated"


@row("FitHook, FrozenWarmupHook", "MMEngine's runner")
def _(data, mmmcia):
    hooks = [dict(type="mmmcia.FitHook"), dict(type="mmmcia.FrozenWarmupHook", until=1)]
    seen = stock_run(data.stock(classifier(CENTER, GRAPH), custom_hooks=hooks))
    assert seen.learned("neck.graphs") and seen.model.backbone.conv1.weight.equal(
        seen.first["backbone.conv1.weight"]
    )
    assert read_tensors("stock/iter_2.pth")["fitted"] == seen.runner.val_evaluator.metrics[0].fit()


@row("AverageEmbeddingTTA", "TestTimeAug")
def _(data, mmmcia):
    seen = stock_run(config := data.stock(classifier(LINEAR, GAP)))
    config.dump("stock.py")
    mmmcia("test", "stock.py", "stock/iter_2.pth", "--tta", "--out", "m.json")
    pixels = pixels_of(seen.model, seen.runner.val_dataloader.dataset)
    with torch.no_grad():
        both = sum(seen.model.extract_feat(x)[0] for x in (pixels, pixels.flip(3))).cpu().numpy()
    assert saved("m.json")["mAP"] == pytest.approx(retrieval_score(data.crops("val"), both)["mAP"], abs=1e-3)
    assert saved("m.json")["mAP"] != pytest.approx(seen.scores["mAP"], abs=1e-3)


# Their parts in our configs

PLAIN = "neck=None, backbone=dict(out_indices=(3,), last_blocks=1)"
POOLED = (
    "neck=None, head=dict(_delete_=True, type='EmbeddingHead', in_channels={}, "
    "loss_metric=dict(type='TripletLoss'))"
)


@row("DefaultSampler", "crops")
def _(data, mmmcia):
    path = data.our_config(
        "train_dataloader = dict(batch_size=16, sampler=dict(_delete_=True, type='DefaultSampler'))\n"
        "train_cfg = dict(max_iters=5)\n"
        "default_hooks = dict(checkpoint=dict(by_epoch=False, interval=1, max_keep_ckpts=-1))"
    )
    seen = our_run(path)
    assert torch.cat(seen.batches[:3]).bincount().tolist() == [6] * 8  # an epoch takes each crop once
    mmmcia("train", path, "--work-dir", "resumed", "--resume", "w/iter_4.pth")
    assert_same_weights("resumed", "w")


@row("DefaultSampler", "scenes")
def _(data, mmmcia):
    text = "train_dataloader = dict(batch_size=2, sampler=dict(_delete_=True, "
    text += "type='DefaultSampler', shuffle=False))"
    seen = our_run(data.our_config(text, "association"), **{"val_evaluator.solve": False})
    scenes = data.scenes("train")[:2]
    assert len(seen.batches[0]) == sum(map(len, scenes)) and seen.learned("neck")
    assert len(seen.batches[0].unique()) == sum(len(set(scene.codes())) for scene in scenes)


@row("ConcatDataset", "two of our data sets")
def _(data, mmmcia):
    Path("crops").symlink_to(data.table.parent / "crops")
    Path("same_names.csv").write_text(data.table.read_text())
    parts = [dict(type="mmmcia.CropDataset", data_root=root) for root in (str(data.table), "same_names.csv")]
    seen = our_run(
        data.our_config(f"train_dataloader = dict(dataset=dict(type='ConcatDataset', datasets={parts}))")
    )
    labels = seen.runner.train_dataloader.dataset.labels
    assert seen.model.head.classifier.out_features == 16 and not set(labels[:48]) & set(labels[48:])
    assert is_p_by_k(seen.batches) and len(seen.runner.train_dataloader.dataset.augment.transforms) == 3


@row("ConcatDataset", "two stock data sets")
def _(data, mmmcia):
    joined = dict(
        _delete_=True, type="mmengine.ConcatDataset", datasets=[data.folders(s) for s in ("train", "test")]
    )
    seen = our_run(data.our_config(f"train_dataloader = dict(dataset={joined})"))
    dataset = seen.runner.train_dataloader.dataset
    assert seen.model.head.classifier.out_features == 8 + 12 and is_p_by_k(seen.batches)
    assert len({int(dataset[index]["data_samples"].gt_label) for index in range(len(dataset))}) == 8 + 12


@row("ArcFaceClsHead", "the head")
def _(data, mmmcia):
    head = "dict(_delete_=True, type='mmpretrain.ArcFaceClsHead', in_channels=128, num_classes=None)"
    seen = our_run(data.our_config(f"model = dict({PLAIN}, head={head}, precision='fp32')"))
    assert seen.learned("head.id_loss") and seen.model.head.id_loss.norm_product.weight.shape == (8, 128)
    embeddings = load_model(last_checkpoint("w"), precision="fp32").embed(data.crops("val").images)
    np.testing.assert_allclose(embeddings, seen.embeddings, atol=1e-3, rtol=1e-4)


@row("ArcFaceClsHead", "loss_id")
def _(data, mmmcia):
    loss = "dict(_delete_=True, type='mmpretrain.ArcFaceClsHead', scale=16)"
    seen = our_run(data.our_config(f"model = dict(head=dict(loss_id={loss}))"))
    assert seen.learned("head.id_loss") and seen.model.head.classifier is None
    assert (
        seen.losses[0]["loss_id"] > 16 * np.sin(0.5) / 2 and seen.losses[0]["loss_triplet"] > 0
    )  # the margin


@row("LearningRateDecayOptimWrapperConstructor", "optim_wrapper")
def _(data, mmmcia):
    text = (
        "val_evaluator = dict(solve=False)\n"
        "optim_wrapper = dict(constructor='LearningRateDecayOptimWrapperConstructor',\n"
        "    paramwise_cfg=dict(layer_decay_rate=0.5))\n"
    )
    timm = dict(
        _delete_=True,
        type="TIMMBackbone",
        model_name="vit_tiny_patch16_224",
        embed_dim=32,
        depth=2,
        num_heads=2,
    )
    for folder, more, block in (
        ("a", "", "layers"),
        ("b", f"model = dict(backbone={timm})", "timm_model.blocks"),
    ):
        seen = our_run(data.our_config(text + more, "association"), folder)
        groups = seen.runner.optim_wrapper.optimizer.param_groups
        rates = dict(zip((group["param_name"] for group in groups), seen.rates, strict=True))
        names = [f"backbone.{block}.{n}.attn.qkv.weight" for n in "01"] + ["neck.x_table"]
        assert [rates[name] for name in names] == pytest.approx([5e-4, 1e-3, 2e-3]) and seen.learned("neck")


@row("auto_scale_lr", "our samplers")
def _(data, mmmcia):
    text = "auto_scale_lr = dict(enable=True, base_batch_size=48)\nparam_scheduler = None"
    assert our_run(data.our_config(text)).rates == pytest.approx([1e-2 * 12 / 48])


@row("save_best", "our metrics")
def _(data, mmmcia):
    text = "default_hooks = dict(checkpoint=dict(save_best='auto'))\n"
    text += "train_cfg = dict(max_iters=12, val_interval=1)"
    seen = our_run(path := data.our_config(text + "\ntest_dataloader = dict(dataset=dict(split='val'))"))
    (best,) = Path("w").glob("best_mAP_*.pth")
    mmmcia("test", path, best, "--out", "m.json")
    history = [scores["mAP"] for scores in seen.history]
    assert len(history) == 3 and saved("m.json")["mAP"] == pytest.approx(max(history))
    assert load_model(best).cut is not None
    our_run(
        data.our_config("default_hooks = dict(checkpoint=dict(save_best='auto'))", "association"), "scenes"
    )
    assert load_model(next(Path("scenes").glob("best_AP_*.pth"))).solver_weights is not None


@row("init_cfg", "the backbone or the model")
def _(data, mmmcia):
    for name in ("inherited", "own"):
        backbone = MODELS.build(dict(type="ResNetIBN", stem_channels=4, base_channels=4))
        backbone.init_weights()
        torch.save(backbone.state_dict(), f"{name}.pth")
    for folder, text, source in (
        ("a", "backbone=dict(init_cfg=dict(type='Pretrained', checkpoint='own.pth'))", "own.pth"),
        ("b", "init_cfg=dict(type='Constant', layer='Linear', val=2**-8)", "inherited.pth"),
    ):
        seen = our_run(data.our_config(f"model = dict(pretrained='inherited.pth', {text})"), folder)
        assert seen.first["backbone.conv1.weight"].cpu().equal(torch.load(source)["conv1.weight"])
    assert (seen.first["head.classifier.weight"] == 2**-8).all()


@row("data_preprocessor", "the top level")
def _(data, mmmcia):
    crop = np.full((8, 8, 3), (10, 20, 30), np.uint8)
    for folder, more, expected in (
        ("a", "to_rgb=True", (9, 9, 9)),
        ("b", "type='ClsDataPreprocessor'", (29, 9, 7 / 3)),
    ):
        our_run(
            data.our_config(
                f"data_preprocessor = dict(mean=[1, 2, 3], std=[1, 2, 3], num_classes=8, {more})"
            ),
            folder,
        )
        found = (
            load_model(last_checkpoint(folder))
            .encoder()
            .data_preprocessor.normalise(torch.from_numpy(crop[None]))
        )
        assert found[0, :, 0, 0].tolist() == pytest.approx(expected)


@row("tta_model, --tta", "flip at test time")
def _(data, mmmcia):
    our_run(data.our_config())
    model, crops = load_model(checkpoint := last_checkpoint("w"), precision="fp32"), data.crops("test")
    patches = [model.patch({"img": read_image(image)})["img"] for image in crops.images]
    plain, mirrored = (model.embed([patch[:, ::step] for patch in patches]) for step in (1, -1))
    expected = retrieval_score(crops, plain + mirrored)["mAP"]
    assert expected != pytest.approx(retrieval_score(crops, plain)["mAP"], abs=0.01)
    for text, flags in (("", ["--tta"]), ("tta_model = dict(type='mmpretrain.AverageClsScoreTTA')", [])):
        mmmcia("test", data.our_config(text), checkpoint, *flags, "--precision", "fp32", "--out", "m.json")
        assert saved("m.json")["mAP"] == pytest.approx(expected, abs=0.01)


@row("TIMMBackbone", "training, embed and ONNX")
def _(data, mmmcia):
    import timm
    from timm.models import save_for_hf

    sizes = dict(embed_dim=24, depth=2, num_heads=3)
    theirs = timm.create_model("vit_tiny_patch16_224.augreg_in21k_ft_in1k", **sizes)
    Path("hub").mkdir()
    save_for_hf(theirs, "hub", model_args=sizes, safe_serialization=True)
    backbone = (
        "dict(_delete_=True, type='mmpretrain.TIMMBackbone', model_name='local-dir:hub', pretrained=True)"
    )
    seen = our_run(
        data.our_config(f"model = dict(pretrained='unread.pth', backbone={backbone}, {POOLED.format(24)})")
    )
    assert (
        seen.first["backbone.timm_model.blocks.1.mlp.fc1.weight"].cpu().equal(theirs.blocks[1].mlp.fc1.weight)
    )
    assert (
        seen.learned("backbone.timm_model.blocks")
        and weights("w")["data_preprocessor.std"].tolist() == [127.5] * 3
    )
    Path("hub").rename("gone")
    mmmcia("embed", data.table, "--split", "val", "--model", last_checkpoint("w"), "--out", "e.npz")
    np.testing.assert_allclose(np.load("e.npz")["embedding"], seen.embeddings, atol=0.1)
    if find_spec("onnxruntime"):  # the other two stacks are tested without the extras
        import onnxruntime

        mmmcia("export", last_checkpoint("w"), "--out", "m.onnx")
        image = read_image(data.crops("val").images[0])
        given = dict(images=image[None], frames=np.zeros(1, np.int64), boxes=np.float32([[0, 0, 999, 999]]))
        np.testing.assert_allclose(
            onnxruntime.InferenceSession("m.onnx").run(None, given)[0], seen.embeddings[:1], atol=0.1
        )


@row("A neck of your own", "the commands, with --import")
def _(data, mmmcia):
    Path("my_necks.py").write_text(
        "import pathlib, torch\nfrom mmpretrain.registry import MODELS\npathlib.Path('imported').touch()\n"
        "@MODELS.register_module()\nclass OneMinus(torch.nn.Module):\n"
        "    def __init__(self, img_size=224):\n        super().__init__()\n        assert img_size is None\n"
        "    def forward(self, maps):\n        return (-1 - maps[-1],)\n"
    )
    neck = "neck=dict(_delete_=True, type='OneMinus', img_size=None)"
    path = data.our_config(f"model = dict({POOLED.format(128).replace('neck=None', neck)})")
    run_program(ROOT / "tools/train.py", path, "--work-dir", "w", "--import", "my_necks.py")
    Path("imported").unlink()
    embed = "embed", data.table, "--split", "val", "--model", last_checkpoint("w"), "--out", "e.npz"
    assert "--import" in mmmcia(*embed, fails=True) and not Path("imported").exists()
    mmmcia(*embed, "--import", "my_necks")
    assert (np.load("e.npz")["embedding"] <= -1).all()


@row("A checkpoint that MMPretrain trained", "pretrained, init_cfg or load_from")
def _(data, mmmcia):
    bgr = dict(mean=[10.0, 20.0, 30.0], std=[40.0, 50.0, 60.0], to_rgb=False)
    theirs = stock_run(data.stock(classifier(LINEAR, GAP), data_preprocessor=bgr))
    content = torch.load("stock/iter_2.pth", weights_only=False)
    torch.save(content | {"extra": Touches()}, "theirs.pth")
    backbone = RESNET | dict(_delete_=True)
    start = dict(type="Pretrained", checkpoint="theirs.pth", prefix="backbone")
    for folder, text in (
        ("a", f"model = dict(backbone={backbone}, pretrained='theirs.pth', {POOLED.format(32)})"),
        ("b", f"model = dict(backbone={backbone | dict(init_cfg=start)}, {POOLED.format(32)})"),
        ("c", f"model = dict(backbone={backbone}, {POOLED.format(32)})\nload_from = 'theirs.pth'"),
    ):
        path = data.our_config(text + "\npatch = dict(interpolation='bilinear')")
        seen = our_run(path, folder, **{"model.precision": "fp32"})
        seen.model.load_state_dict(seen.first)
        seen.runner.val_loop.run()
        np.testing.assert_allclose(seen.embeddings, theirs.embeddings, atol=0.02)
    assert not Path("ran").exists()


@row("load_from", "new identities and cameras")
def _(data, mmmcia):
    our_run(path := data.our_config())
    before = weights("w")
    seen = our_run(path, "new", load_from=last_checkpoint("w"), **{"train_dataloader.dataset.split": "test"})
    assert [name for name in before if not seen.first[name].cpu().equal(before[name])] == [
        "head.classifier.weight"
    ]
    assert len(weights("new")["head.classifier.weight"]) == 12
    same = our_run(path, "same", load_from=last_checkpoint("w"))
    assert same.first["head.classifier.weight"].cpu().equal(before["head.classifier.weight"])

    our_run(path := data.our_config("val_evaluator = dict(solve=False)", "association"), "nine")
    cameras = {"model.neck.cameras": ["roof", *"987654321"]}
    table = our_run(path, "ten", load_from=last_checkpoint("nine"), **cameras).first["neck.x_table"].cpu()
    old = weights("nine")["neck.x_table"]
    torch.testing.assert_close(table, torch.cat([old.mean(0, keepdim=True), old.flip(0)]))


@row("A stock config", "our tools")
def _(data, mmmcia):
    Path("stock.py").write_text(
        "_base_ = ['mmpretrain::_base_/models/resnet18.py', 'mmpretrain::_base_/default_runtime.py']\n"
        f"model = dict(backbone={RESNET}, head=dict(in_channels=32, num_classes=8))\n"
        f"train_dataloader = {loader(data.folders('train') | dict(data_root='elsewhere'))}\n"
        "test_dataloader = val_dataloader = train_dataloader\n"
        "test_evaluator = val_evaluator = dict(type='Accuracy')\nval_cfg = test_cfg = dict()\n"
        "train_cfg = dict(by_epoch=True, max_epochs=2)\nrandomness = dict(seed=0)\n"
        "optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01, momentum=0.9))\n"
        "param_scheduler = dict(type='MultiStepLR', milestones=[1])\n"
        "custom_hooks = [dict(type='EMAHook', momentum=0.5)]\n"
    )
    root = "--data-root", "train"
    mmmcia("train", "stock.py", *root, "--work-dir", "w")
    mmmcia("train", "stock.py", *root, "--work-dir", "resumed", "--resume", "w/epoch_1.pth")
    assert_same_weights("resumed", "w")
    mmmcia("test", "stock.py", "w/epoch_2.pth", *root, "--out", "m.json")
    theirs = stock_run(configure("stock.py", data_root="train"))
    assert saved("m.json")["accuracy/top1"] == theirs.scores["accuracy/top1"]
    torch.testing.assert_close(
        weights("w"), read_tensors(last_checkpoint(theirs.runner.work_dir))["state_dict"]
    )


@row("Our config", "MMPretrain's train.py and test.py")
def _(data, mmmcia):
    inherit = '__import__("mmmcia").__path__[0] + "/.mim/configs/hrcn_veri776.py"'
    text = Path(data.our_config(name="unused.py")).with_name("base.py").read_text().partition("\n")[2]
    Path("tiny.py").write_text(
        (ROOT / "tests/tiny/retrieval.py").read_text().replace('"mmmcia::hrcn_veri776.py"', inherit)
    )
    Path("ours.py").write_text(f"_base_ = 'tiny.py'\n{text}")
    run_program(
        MMPRETRAIN_TOOLS / "train.py",
        "ours.py",
        "--work-dir",
        "theirs",
        OMP_NUM_THREADS=str(torch.get_num_threads()),
    )
    mmmcia("train", "ours.py", "--work-dir", "w")
    assert_same_weights("theirs", "w")
    out = "--out", "theirs.json", "--out-item", "metrics"
    run_program(MMPRETRAIN_TOOLS / "test.py", "ours.py", last_checkpoint("theirs"), *out)
    mmmcia("test", "ours.py", last_checkpoint("w"), "--out", "m.json")
    assert saved("theirs.json")["mAP"] == pytest.approx(saved("m.json")["mAP"], abs=1e-3)


@pytest.mark.parametrize("pairing", ROWS, ids=" in ".join)
def test_pairing(pairing, data, mmmcia):
    ROWS[pairing](data, mmmcia)


def test_the_manual_shows_this_table():
    page = (ROOT / "docs/mixing.md").read_text().replace("`", "")
    assert [pairing for pairing in ROWS if "| {} | {} |".format(*pairing) not in page] == []
