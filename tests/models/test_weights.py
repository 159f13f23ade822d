"""Other people's weights load whole or not at all."""

import json
import socket
from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import save_file
from support import run_program

from mmmcia.apis import load_model
from mmmcia.models import Encoder, ResNetIBN, hub
from mmmcia.models.build import build_part
from mmmcia.models.weights import load_pretrained
from mmmcia.utils.errors import InputError


@pytest.mark.parametrize(
    ("name", "backbone"),
    [
        ("deit_tiny_patch16_224", dict(type="mmpretrain.VisionTransformer")),
        ("deit_tiny_distilled_patch16_224", dict(type="mmpretrain.DistilledVisionTransformer")),
        (
            "vit_small_patch14_dinov2",
            dict(type="mmpretrain.VisionTransformer", patch_size=14, layer_scale_init_value=1),
        ),
    ],
)
def test_timms_vits_give_timms_features(name, backbone, tmp_path):
    theirs = timm.create_model(name, img_size=112, embed_dim=24, depth=2, num_heads=3).eval()
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    save_file(theirs.state_dict(), tmp_path / "vit.safetensors")
    arch = dict(embed_dims=24, num_layers=2, num_heads=3, feedforward_channels=96)
    head, neck = dict(type="mmmcia.EmbeddingHead", in_channels=24), dict(type="mmmcia.ClassTokenNeck")
    ours = Encoder(
        dict(backbone, arch=arch, img_size=112), head, neck, str(tmp_path / "vit.safetensors"), "fp32"
    )
    ours.init_weights()
    pixels = torch.randn(2, 3, 112, 112)
    expected = theirs.forward_features(pixels)[:, : theirs.num_prefix_tokens].flatten(1)
    torch.testing.assert_close(ours.eval()(pixels), expected, atol=1e-5, rtol=1e-4)


def scrambled(name, **sizes):
    """One of timm's models with every weight random, saved as its hub would hold it."""
    model = timm.create_model(name, **sizes).eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    Path("hub").mkdir()
    save_file(model.state_dict(), "hub/model.safetensors")
    card = {"architecture": name.partition(".")[0], "pretrained_cfg": model.pretrained_cfg}
    Path("hub/config.json").write_text(json.dumps(card))
    return model


def assert_gives_timms_features(theirs, backbone, size, neck=None, pretrained="hub"):
    head = dict(type="mmmcia.EmbeddingHead", in_channels=theirs.num_features)
    ours = Encoder(backbone, head, neck, pretrained, "fp32")
    ours.init_weights()
    patches = torch.randint(256, (2, size, size, 3), dtype=torch.uint8)
    mean, std = (torch.tensor(theirs.pretrained_cfg[name]) for name in ("mean", "std"))
    pixels = ((patches / 255 - mean) / std).permute(0, 3, 1, 2)
    expected = theirs.forward_head(theirs.forward_features(pixels), pre_logits=True)
    found = ours.eval()(ours.data_preprocessor.normalise(patches))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


VIT = dict(img_size=32, embed_dim=24, depth=2, num_heads=3)
SWIN = dict(img_size=112, embed_dim=6, depths=(2, 2, 2, 2), num_heads=(1, 2, 2, 3), patch_size=2)
CONVNEXT = dict(dims=(4, 8, 12, 16), depths=(1, 1, 2, 1))
OUR_VIT = dict(
    type="mmpretrain.VisionTransformer",
    arch=dict(embed_dims=24, num_layers=2, num_heads=3, feedforward_channels=96),
    img_size=32,
)
TIMMS = [
    ("vit_tiny_patch16_224.augreg_in21k_ft_in1k", VIT, OUR_VIT),  # its statistics are 0.5 and 0.5
    (
        "vit_base_patch16_clip_224.laion2b",
        VIT,
        OUR_VIT | dict(pre_norm=True, norm_cfg=dict(type="LN", eps=1e-5)),
    ),
    (
        "swin_tiny_patch4_window7_224",
        SWIN,
        dict(
            type="mmpretrain.SwinTransformer",
            arch=dict(embed_dims=6, depths=[2, 2, 2, 2], num_heads=[1, 2, 2, 3]),
            img_size=112,
            patch_size=2,
        ),
    ),
    (
        "convnext_tiny",
        CONVNEXT,
        dict(type="mmpretrain.ConvNeXt", arch=dict(channels=[4, 8, 12, 16], depths=[1, 1, 2, 1])),
    ),
]


@pytest.mark.parametrize(("name", "sizes", "backbone"), TIMMS, ids=[row[0] for row in TIMMS])
@pytest.mark.parametrize("through_timm", [False, True])
def test_a_hub_folder_gives_timms_features_from_the_same_pixels(name, sizes, backbone, through_timm):
    if through_timm:
        backbone = dict(type="mmpretrain.TIMMBackbone", model_name=name.partition(".")[0], **sizes)
    assert_gives_timms_features(scrambled(name, **sizes), backbone, sizes.get("img_size", 32))


def test_a_token_neck_runs_inside_timms_vit():
    backbone = dict(type="TIMMBackbone", model_name="vit_tiny_patch16_224", **VIT)
    theirs = scrambled("vit_tiny_patch16_224", **VIT)
    assert_gives_timms_features(theirs, backbone, 32, dict(type="ClassTokenNeck"))


def test_a_neck_gets_swins_maps_with_their_channels_first():
    theirs = scrambled("swin_tiny_patch4_window7_224", **SWIN)
    backbone = dict(type="TIMMBackbone", model_name="swin_tiny_patch4_window7_224", **SWIN)
    assert_gives_timms_features(theirs, backbone, 112, dict(type="GlobalAveragePooling"))
    stages = build_part(backbone | dict(features_only=True, out_indices=(1, 2)))
    load_pretrained(stages, "hub")
    pixels = torch.randn(1, 3, 112, 112)
    expected = theirs.forward_intermediates(pixels, indices=(1, 2), intermediates_only=True)
    torch.testing.assert_close(list(stages.eval()(pixels)), expected)


def test_timm_overlooks_no_spare_weight():
    scrambled("convnext_tiny", **CONVNEXT)
    shallower = dict(type="TIMMBackbone", model_name="convnext_tiny", **CONVNEXT | dict(depths=(1, 1, 1, 1)))
    with pytest.raises(InputError, match=r"hub does not fit the model.*stages\.2\.blocks\.1"):
        load_pretrained(build_part(shallower), "hub")


def test_the_general_encoder_is_pinned_and_once_cached_asks_no_hub(monkeypatch):
    first = load_model().fingerprint
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("asked the hub"))
    assert load_model().fingerprint == first == "919ec4bce51703bd30e5a2d5f729090b"
    source = "timm/deit_small_patch16_224.fb_in1k"
    assert hub.weights_file(source).parent.name == hub.REVISIONS[source]


def narrow(depth=50):
    return build_part(dict(type="mmpretrain.ResNet", depth=depth, base_channels=4, stem_channels=4))


def test_ibn_takes_plain_weights_by_halves_and_its_own_as_they_are(tmp_path):
    plain = {name: torch.rand(value.shape) for name, value in narrow().state_dict().items()}
    torch.save(plain | {"fc.weight": torch.zeros(1)}, tmp_path / "plain.pth")
    first, second = (ResNetIBN(base_channels=4, stem_channels=4) for _ in range(2))
    load_pretrained(first, str(tmp_path / "plain.pth"))
    norm = first.layer2[1].bn1
    assert torch.equal(torch.cat([norm.IN.weight, norm.BN.weight]), plain["layer2.1.bn1.weight"])
    assert torch.equal(norm.BN.running_var, plain["layer2.1.bn1.running_var"][4:])
    torch.save(
        {"state_dict": {f"module.{k}": v for k, v in first.state_dict().items()}}, tmp_path / "ibn.pth"
    )
    load_pretrained(second, str(tmp_path / "ibn.pth"))
    torch.testing.assert_close(second.state_dict(), first.state_dict())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w.pop("layer1.0.conv1.weight"), r"layer1\.0\.conv1\.weight is missing"),
        (lambda w: w.update({"bn1.bias": torch.zeros(9)}), r"bn1\.bias has shape \(9,\), not \(4,\)"),
        (lambda w: w.update(narrow(101).state_dict()), r"layer3\.6\.conv1\.weight has no place"),
    ],
)
def test_a_missing_misshapen_or_spare_weight_is_an_error(change, message, tmp_path):
    weights = narrow().state_dict()
    change(weights)
    torch.save(weights, tmp_path / "part.pth")
    with pytest.raises(InputError, match=rf"part\.pth does not fit the model: .*{message}"):
        load_pretrained(narrow(), str(tmp_path / "part.pth"))


def test_an_unreachable_hub_is_a_short_error(crops_table, tmp_path):
    with socket.socket() as closed:  # bound and not listening, so every connection is refused
        closed.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HOME": str(tmp_path / "empty"),
        }
        done = run_program("-m", "mmmcia", "embed", crops_table, "--out", "e.npz", check=False, **hub)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "error: timm/" in done.stderr and "Hugging Face hub" in done.stderr
