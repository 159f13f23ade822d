"""P3DE and its rivals inside mmpretrain's ViT."""

import pytest
import torch

from mmmcia.models import Encoder, P3DENeck
from mmmcia.structures.sample import Place
from mmmcia.utils.errors import InputError

ARCH = dict(embed_dims=16, num_layers=3, num_heads=2, feedforward_channels=32)
PIXELS = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def encoder(neck, backbone="VisionTransformer", **options):
    torch.manual_seed(0)
    vit = dict(type=f"mmpretrain.{backbone}", arch=ARCH, img_size=32, layer_scale_init_value=0.5)
    head = dict(type="mmmcia.EmbeddingHead", in_channels=16)
    model = Encoder(vit, head, dict(type=f"mmmcia.{neck}", **options), precision="fp32")
    for parameter in model.backbone.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return model.eval()


def place(cameras, boxes, size=(1920, 1080)):
    return Place(
        torch.tensor(cameras), torch.tensor(boxes).float(), torch.tensor([size] * len(boxes)).float()
    )


WHERE = place([0, 8], [[900, 500, 1020, 580], [299, 659, 420, 780]])


def through_stock_blocks(vit, extra, shift=0):
    x = torch.cat([vit.cls_token.expand(2, -1, -1), vit.patch_embed(PIXELS)[0]], 1) + vit.pos_embed
    x = torch.cat([x, extra], 1) + shift
    for layer in vit.layers:
        x = layer(x)
    return vit.ln1(x)


def test_p3de_is_equations_5_and_6_through_every_block():
    model = encoder("P3DENeck", embed_dims=16)
    x, y, z = model.neck.x_table, model.neck.y_table, model.neck.z_table
    assert (x.shape, y.shape, z.shape) == ((9, 32, 16), (9, 18, 16), (9, 1, 16))
    tokens = torch.stack([x[0, 16], y[0, 9], z[0, 0], x[8, 5], y[8, 11], z[8, 0]]).reshape(2, 3, 16)
    out = through_stock_blocks(model.backbone, tokens)
    torch.testing.assert_close(model.embed(PIXELS, WHERE), out[:, 0] + 0.1 * out[:, -3:].mean(1))


def test_without_the_sum_the_tokens_still_act_and_learn():
    model = encoder("P3DENeck", embed_dims=16, weight=0)
    model.embed(PIXELS, WHERE).square().sum().backward()
    assert model.neck.x_table.grad.abs().sum(2).nonzero().tolist() == [[0, 16], [8, 5]]


def test_an_unknown_camera_takes_the_mean_and_another_image_size_the_same_relative_cell():
    neck = P3DENeck(embed_dims=4)
    unknown, _ = neck.inputs(1, place([-1], [[900, 500, 1020, 580]]))
    each, _ = neck.inputs(9, place(list(range(9)), [[900, 500, 1020, 580]] * 9))
    torch.testing.assert_close(unknown[0], each.mean(0))
    smaller, _ = neck.inputs(1, place([3], [[450, 250, 510, 290]], (960, 540)))
    assert torch.equal(smaller[0], each[3])


@pytest.mark.parametrize("backbone", ["VisionTransformer", "DistilledVisionTransformer"])
def test_the_baseline_equals_mmpretrains_own_pass(backbone):
    model = encoder("ClassTokenNeck", backbone)
    (stock,) = model.backbone(PIXELS)
    torch.testing.assert_close(model(PIXELS), torch.cat(stock, 1) if isinstance(stock, tuple) else stock)


def test_with_p3de_a_distilled_model_gives_the_class_token_alone():
    assert encoder("P3DENeck", "DistilledVisionTransformer", embed_dims=16).embed(PIXELS, WHERE).shape == (
        2,
        16,
    )


def test_sie_adds_three_times_the_cameras_vector_and_3e_ignores_the_place():
    model = encoder("SideInformationNeck", embed_dims=16)
    out = through_stock_blocks(model.backbone, torch.empty(2, 0, 16), 3 * model.neck.table[[0, 8]])
    torch.testing.assert_close(model.embed(PIXELS, WHERE), out[:, 0])
    model = encoder("SharedTokensNeck", embed_dims=16)
    out = through_stock_blocks(model.backbone, model.neck.tokens.expand(2, -1, -1))
    torch.testing.assert_close(model(PIXELS), out[:, 0] + 0.1 * out[:, -3:].mean(1))


def test_bf16_stays_close_and_returns_fp32():
    model = encoder("P3DENeck", embed_dims=16)
    exact = model.embed(PIXELS, WHERE)
    model.precision = "bf16"
    rough = model.embed(PIXELS, WHERE)
    assert rough.dtype == torch.float32 and 0 < (rough - exact).abs().max() < 0.02


def test_p3de_is_never_silently_skipped():
    model = encoder("P3DENeck", embed_dims=16)
    with pytest.raises(InputError, match="needs the camera and box"):
        model(PIXELS)
    with pytest.raises(InputError, match=r"needs mmmcia\.Encoder"):
        model.neck(model.backbone(PIXELS))
