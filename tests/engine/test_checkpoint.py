"""Opening a checkpoint never runs code, and a stored one opens in every later version."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, TINY, Touches, run_program

from mmmcia.apis import load_model
from mmmcia.datasets.readers.embeddings import read_embeddings
from mmmcia.registry import MODELS
from mmmcia.utils.errors import InputError

STORED = ROOT / "tests" / "stored"
TIMM = dict(type="mmpretrain.TIMMBackbone", model_name="resnet18")


def changed(source, change):
    content = torch.load(source, weights_only=True)
    change(content)
    torch.save(content, "changed.pth")
    return "changed.pth"


@pytest.mark.parametrize("task", ["association", "retrieval"])
def test_format_1_still_gives_its_embeddings(task):
    model = load_model(STORED / f"{task}_format_1.pth", precision="fp32")
    crops = np.random.RandomState(0).randint(256, size=(2, 40, 30, 3)).astype(np.uint8)
    stored = read_embeddings(STORED / f"{task}_embeddings_format_1.npz")
    np.testing.assert_allclose(model.embed(list(crops), stored["camera"]), stored["embedding"], atol=1e-4)
    assert model.fingerprint == str(stored["model"])  # saved galleries know their model by it
    assert (model.solver_weights if task == "association" else model.cut) is not None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.update(extra=Touches()), "more than tensors and plain data"),
        (lambda c: c["model"].update(neck=dict(type="os.mkdir", path="ran")), "will not build 'os.mkdir'"),
        (lambda c: c["model"]["backbone"].update(patch_cfg=dict(conv_type="os.mkdir")), "will not build"),
        (
            lambda c: c["model"].update(backbone=TIMM | dict(model_name="hf-hub:a/b")),
            "may not hold model_name",
        ),
        (
            lambda c: c["model"].update(backbone=TIMM | dict(checkpoint_path="x")),
            "may not hold checkpoint_path",
        ),
        (lambda c: c["model"].update(backbone=TIMM | dict(norm_layer="this")), "will not build 'this'"),
        (lambda c: c["model"].update(head=dict(type="mmpretrain.GroundingHead")), "will not build"),
        (
            lambda c: c["model"]["backbone"].update(norm_cfg=dict(type="LN", _scope_="ran")),
            "may not hold _scope_",
        ),
        (
            lambda c: c["model"].update(init_cfg=dict(type="Pretrained", checkpoint="x")),
            "may not hold init_cfg",
        ),
        (lambda c: c.update(patch=dict(type="os.mkdir", path="ran")), "must be a JointPatchGeneration"),
        (
            lambda c: [c[k].update(neck=dict(type="os.mkdir", path="ran")) for k in ("model", "meta")],
            "will not build",
        ),
        (lambda c: c.update(format_version=2), "needs a newer mmmcia"),
        (lambda c: c.pop("format_version"), "mmmcia convert"),
        (lambda c: c["state_dict"].pop("neck.z_table"), "neck.z_table is missing"),
    ],
)
def test_a_checkpoint_that_does_more_or_less_than_a_model_is_refused(
    mmmcia, trained, scenes_root, change, message
):
    path = changed(trained("association"), change)
    with pytest.raises(InputError, match=message):
        load_model(path)
    assert message in mmmcia("test", TINY["association"], path, "--data-root", scenes_root, fails=True)
    assert not Path("ran").exists()


@pytest.mark.parametrize("length", [0, 10, 5000])
def test_a_cut_off_checkpoint_is_named(trained, length):
    Path("cut.pth").write_bytes(trained("association").read_bytes()[:length])
    with pytest.raises(InputError, match=r"cut\.pth: "):
        load_model("cut.pth")


@pytest.mark.parametrize(
    "model",
    [
        dict(  # its graph was never read
            backbone=dict(type="mmpretrain.ResNet", depth=18, base_channels=4, stem_channels=4),
            neck=dict(type="mmmcia.GraphRelationNeck", in_channels=(32,), widths=(8,), blocks=1),
        ),
        dict(backbone=TIMM | dict(model_name="convnext_atto", dims=(8, 8, 8, 32))),  # pooled after its norm
    ],
)
def test_a_stored_model_that_could_no_longer_be_trained_so_embeds_as_it_did(model):
    parts = {name: MODELS.build(part | {"_scope_": "mmpretrain"}) for name, part in model.items()}
    parts["backbone"].eval()
    state = {f"{name}.{k}": v for name, part in parts.items() for k, v in part.state_dict().items()}
    state |= {"data_preprocessor.mean": torch.zeros(3), "data_preprocessor.std": torch.full((3,), 255.0)}
    stored = dict(type="mmmcia.Encoder", head=dict(type="mmmcia.EmbeddingHead", in_channels=32), **model)
    patch = dict(type="mmmcia.JointPatchGeneration", size=64, zoom_out=1)
    torch.save(
        dict(format_version=1, model=stored, patch=patch, state_dict=state, fitted={}, meta={}), "old.pth"
    )
    crop = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    with torch.no_grad():
        expected = parts["backbone"](torch.from_numpy(crop).permute(2, 0, 1)[None] / 255)[-1].mean((2, 3))
    np.testing.assert_allclose(load_model("old.pth", precision="fp32").embed([crop]), expected, atol=1e-4)


def test_using_a_model_imports_no_training_engine(trained):
    code = f"import sys, mmmcia.apis as a; a.load_model({str(trained('retrieval'))!r}); print(*sys.modules)"
    assert "mmmcia.engine" not in run_program("-c", code).stdout
