"""Other people's weights load whole or not at all."""

import socket

import pytest
import torch
from safetensors.torch import save_file
from support import run_program

from mmmcia.models import Encoder, ResNetIBN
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
    timm = pytest.importorskip("timm")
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
