"""Each setting reaches what it names, and nothing else."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from mixing.set_ups import Data, our_run
from mmengine.config import Config
from support import ROOT, TINY, run_program

from mmmcia.config.filling import fill_from_top_level
from mmmcia.datasets.crops import CropDataset
from mmmcia.engine import run
from mmmcia.engine.state import last_checkpoint
from mmmcia.evaluation import CGMMetric
from mmmcia.utils import hardware
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import write_image


@pytest.fixture
def data(crops_table, scenes_root):
    return Data(crops_table, scenes_root)


def test_two_losses_of_one_class_both_count(data):
    losses = "[dict(type='TripletLoss', margin=1), dict(type='TripletLoss', margin=1, loss_weight=3)]"
    first = our_run(data.our_config(f"model = dict(head=dict(loss_metric={losses}))")).losses[0]
    assert first["loss_triplet_2"] == pytest.approx(3 * first["loss_triplet"])
    assert first["loss"] == pytest.approx(4 * first["loss_triplet"] + first["loss_id"])


def test_the_batch_may_be_stated_as_in_a_stock_config(data):
    assert len(our_run(data.our_config("train_dataloader = dict(batch_size=12)")).batches[0]) == 12


def test_data_root_leaves_a_root_that_was_set_on_purpose(data):
    path = data.our_config("test_dataloader = dict(dataset=dict(data_root='elsewhere.csv'))")
    fill_from_top_level(config := run.configure(path, data_root="mine.csv"))
    roots = [config[f"{phase}_dataloader"].dataset.data_root for phase in ("train", "val", "test")]
    assert roots == ["mine.csv", "mine.csv", "elsewhere.csv"]


def test_data_root_moves_a_stock_configs_data_sets_together():
    def roots(top_level):
        loaders = {f"{p}_dataloader": dict(dataset=dict(data_root=f"old/{p}")) for p in ("train", "val")}
        Config(loaders | top_level).dump("stock.py")
        config = run.configure("stock.py", data_root="new")
        return [Path(config[name].dataset.data_root) for name in loaders]

    assert roots({"data_root": "old"}) == [Path("new/train"), Path("new/val")]
    with pytest.raises(InputError, match="share no root"):
        roots({})


def test_none_keeps_its_meaning_in_other_peoples_modules(data):
    config = run.configure(data.our_config(task="association"), {"optim_wrapper.optimizer.fused": None})
    config.model.head.loss_id = dict(
        type="mmpretrain.LabelSmoothLoss", label_smooth_val=0.1, num_classes=None
    )
    runner_config = run.Runner.from_cfg(config).cfg
    assert runner_config.optim_wrapper.optimizer.fused is None and runner_config.model.backbone.img_size == 16
    assert runner_config.model.head.loss_id.num_classes is None


@pytest.mark.parametrize(("version", "fused"), [("2.1.2", None), ("2.4.0", True)])
def test_adam_is_fused_only_where_any_strides_will_do(data, monkeypatch, version, fused):
    monkeypatch.setattr(torch, "__version__", version)
    fill_from_top_level(config := run.configure(data.our_config(task="association")))
    assert config.optim_wrapper.optimizer.get("fused") is fused


def test_apples_gpu_is_used_only_when_asked_for(data, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("mmengine.device.utils.DEVICE", "mps")  # as MMEngine chooses there
    assert hardware.resolve_device("mps").type == "mps"
    assert our_run(data.our_config()).model.data_preprocessor.device.type == "cpu"


def test_a_test_sets_augment_is_applied(crops_table):
    patch = dict(type="mmmcia.JointPatchGeneration", size=16, zoom_out=1)
    plain, flipped = (
        CropDataset(crops_table, "val", patch=patch, augment=steps)[0]["inputs"]
        for steps in ([], [dict(type="RandomFlip", prob=1.0)])
    )
    assert flipped.equal(plain.flip(2)) and not flipped.equal(plain)


def test_markets_distractors_are_strangers_to_each_other():
    rng, cuts = np.random.default_rng(0), []
    embeddings = np.repeat(rng.normal(size=(30, 16)), [2] * 10 + [1] * 20, 0) + rng.normal(size=(40, 16)) / 2
    for root, stranger in (("shared_label", lambda n: 0), ("own_labels", lambda n: 100 + n)):
        names = [f"{1 + n // 2:04}_c{1 + n % 2}s1_{n:06}_00.jpg" for n in range(20)]
        names += [f"{stranger(n):04}_c{1 + n % 2}s1_{n:06}_00.jpg" for n in range(20, 40)]
        for name in names:
            write_image(Path(root, "bounding_box_test", name), np.zeros((2, 2, 3), np.uint8))
        dataset, metric = CropDataset(root, "gallery", "market1501"), CGMMetric()
        rows = [names.index(Path(image).name) for image in dataset.crops.images]
        ((_, fields),) = dataset.groups(range(40))
        metric.process(None, [fields | {"pred_feature": torch.from_numpy(embeddings[rows])}])
        metric.evaluate(40)
        cuts.append(metric.fit()["cut"])
    assert cuts[0] == pytest.approx(cuts[1])


def test_a_folder_in_which_a_run_is_training_refuses_a_second(data, mmmcia):
    Path("w").mkdir()
    with FileLock("w/train.lock"):
        assert "another run is training" in mmmcia("train", data.our_config(), "--work-dir", "w", fails=True)
    assert not list(Path("w").glob("*.p*"))


def test_resuming_neither_overwrites_another_run_nor_changes_the_data(data, mmmcia, trained):
    mmmcia("train", path := data.our_config(), "--work-dir", "w")
    assert "earlier run" in mmmcia(
        "train", path, "--work-dir", "w", "--resume", trained("retrieval"), fails=True
    )
    other = "--cfg-options", "train_dataloader.dataset.split=test"
    assert "name it as load_from" in mmmcia("train", path, "--work-dir", "w", "--resume", *other, fails=True)


def test_checkpoints_and_scores_name_no_folder(mmmcia, trained, crops_table, tmp_path):
    mmmcia("test", TINY["retrieval"], trained("retrieval"), "--data-root", crops_table, "--out", "m.json")
    folder = str(tmp_path.parent)
    assert (
        folder.encode() not in trained("retrieval").read_bytes() and folder not in Path("m.json").read_text()
    )
    assert json.loads(Path("m.json").read_text())["provenance"]["config"]["data_root"] == "crops.csv"


def test_a_config_that_spells_out_every_open_setting_trains(data, mmmcia):
    """As the first release's manual described a config."""
    dataset = dict(type="mmmcia.CropDataset", data_root=None, layout=None, patch=None)
    loader = dict(batch_size=1, num_workers=None, pin_memory=None)
    scored = loader | dict(
        dataset=dataset | dict(split="val"), sampler=dict(type="DefaultSampler", shuffle=False)
    )
    augment = [dict(type="mmpretrain.RandomCrop", crop_size=None, padding=2)]
    arch = dict(embed_dims=32, num_layers=1, num_heads=2, feedforward_channels=32)
    model = dict(
        type="mmmcia.Encoder",
        backbone=dict(type="mmpretrain.VisionTransformer", arch=arch, img_size=None),
        neck=dict(type="mmmcia.SideInformationNeck", embed_dims=32, cameras=None),
        head=dict(
            type="mmmcia.EmbeddingHead", in_channels=32, num_classes=None, loss_id=dict(type="mmmcia.IDLoss")
        ),
    )
    settings = dict(
        default_scope="mmmcia",
        runner_type="mmmcia.Runner",
        default_hooks=dict(checkpoint=dict(type="mmmcia.CheckpointHook")),
        data_root="unset",
        layout="table",
        patch=dict(type="mmmcia.JointPatchGeneration", size=32, zoom_out=1),
        model=model,
        train_dataloader=loader
        | dict(
            dataset=dataset | dict(split="train", augment=augment),
            sampler=dict(type="mmmcia.IdentitySampler", identities=4, instances=2),
        ),
        val_dataloader=scored,
        val_evaluator=dict(type="mmmcia.CGMMetric"),
        val_cfg={},
        train_cfg=dict(type="mmmcia.TrainLoop", max_epochs=1),
        optim_wrapper=dict(optimizer=dict(type="Adam", lr=1e-3, fused=None)),
    )
    Config(settings).dump("old.py")
    mmmcia("train", "old.py", "--data-root", data.table, "--work-dir", "w")
    saved = torch.load(last_checkpoint("w"), weights_only=True)
    assert (
        saved["meta"]["iter"] == 6 and saved["fitted"]["cut"] and saved["model"]["head"]["num_classes"] == 8
    )


def test_a_checkout_without_links_on_a_python_without_find_loader_trains(crops_table):
    for name in ("mmmcia", "configs"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns(".mim", "__pycache__"))
    Path("mmmcia/.mim").mkdir()
    Path("mmmcia/.mim/configs").write_text("../../configs")  # what Git writes in a link's place
    inherit = '__import__("mmmcia").__path__[0] + "/.mim/configs/hrcn_veri776.py"'
    Path("tiny.py").write_text(TINY["retrieval"].read_text().replace('"mmmcia::hrcn_veri776.py"', inherit))
    code = (
        "import pkgutil, sys; vars(pkgutil).pop('find_loader', None)\n"
        "import mmmcia.cli; print(mmmcia.__file__); sys.exit(mmmcia.cli.main(sys.argv[1:]))"
    )
    options = "--data-root", crops_table, "--work-dir", "w", "--cfg-options", "train_cfg.max_iters=1"
    assert str(Path.cwd()) in run_program("-c", code, "train", "tiny.py", *options).stdout.splitlines()[0]
    assert last_checkpoint("w")
