"""HRCN's parts, against their plain definitions."""

import copy

import numpy as np
import pytest
import torch

from mmmcia.models import Encoder
from mmmcia.models.backbones.resnet_ibn import IBN
from mmmcia.models.graph import MapToNode, relation_matrix
from mmmcia.models.heads.center_pooling import region_masks
from mmmcia.models.inference import fold_batch_norms
from mmmcia.utils.errors import InputError


@pytest.mark.parametrize(
    ("shape", "sizes"),
    [
        ((16, 16), [12, 52, 112, 208]),
        ((16, 8), [4, 12, 32, 52]),
        ((14, 14), [12, 32, 88, 156]),
        ((8, 8), [4, 12, 32, 52]),
    ],
)
def test_disc_sizes(shape, sizes):
    assert region_masks("discs", *shape).sum((1, 2)).tolist() == sizes


def test_a_disc_that_would_be_empty_takes_the_centre():
    assert region_masks("discs", 4, 4).sum((1, 2)).tolist() == [4, 4, 4, 12]


@pytest.mark.parametrize(
    ("partition", "first"), [("grid", (4, 6)), ("horizontal", (2, 12)), ("vertical", (8, 3))]
)
def test_other_partitions_cover_the_map_once(partition, first):
    masks = region_masks(partition, 8, 12)
    assert (masks.sum(0) == 1).all() and (masks[0].any(1).sum(), masks[0].any(0).sum()) == first


@pytest.mark.parametrize("disc", range(4))
def test_projecting_only_the_region_equals_masking_the_map_in_training(disc):
    torch.manual_seed(disc)
    fast = MapToNode(6, 5).double()
    fast.norm.float()
    plain = copy.deepcopy(fast)
    mask = region_masks("discs", 4, 4)[disc]
    maps = torch.randn(3, 6, 4, 4, dtype=torch.float64)
    found, expected = fast(maps, torch.tensor(np.flatnonzero(mask))), plain(maps * torch.tensor(mask))
    torch.testing.assert_close(found, expected)
    for output in (found, expected):
        output.square().sum().backward()
    torch.testing.assert_close(
        fast.project[0].weight.grad, plain.project[0].weight.grad, atol=1e-4, rtol=1e-4
    )
    torch.testing.assert_close(fast.project[1].running_var, plain.project[1].running_var)


@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-4), (True, 0.01)])
def test_a_region_at_test_time_equals_masking_the_map_in_fp32(bf16, tolerance):
    torch.manual_seed(0)
    node, maps, mask = MapToNode(32, 32), torch.randn(64, 32, 16, 16), region_masks("discs", 16, 16)[0]
    for norm in (node.project[1], node.norm):
        norm.momentum = 1
    torch.nn.init.constant_(node.project[1].bias, 1)  # so that the positions outside add to the mean
    node(maps * torch.tensor(mask))
    expected = node.eval()(maps * torch.tensor(mask))
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        found = node(maps, torch.tensor(np.flatnonzero(mask)))
    assert (found - expected).norm() < tolerance * expected.norm()


def test_relation_matrix_by_hand():
    nodes = torch.tensor([[[2.0, 0], [1, 1], [0, 0]]])  # similarities 2, 1, 1; the last node has no edge
    expected = torch.tensor([[[5 / 6, 1 / 6, 0], [1 / 4, 3 / 4, 0], [0, 0, 1]]])
    torch.testing.assert_close(relation_matrix(nodes, 1e-3), expected)
    assert relation_matrix(nodes, 1)[0, 0, 1] == 0  # an edge must be strictly above the threshold


def test_ibn_equals_pytorchs_two_norms():
    torch.manual_seed(0)
    layer, x = IBN(6), torch.randn(3, 6, 5, 4) * 3 + 1
    torch.nn.init.normal_(layer.IN.weight), torch.nn.init.normal_(layer.IN.bias)
    first = torch.nn.functional.instance_norm(x[:, :3], weight=layer.IN.weight, bias=layer.IN.bias)
    torch.testing.assert_close(layer(x), torch.cat([first, torch.nn.BatchNorm2d(3)(x[:, 3:])], 1))


def hrcn(backbone, channels, blocks=1):
    neck = dict(type="mmmcia.GraphRelationNeck", in_channels=channels, widths=(8, 16, 32), blocks=blocks)
    head = dict(
        type="mmmcia.CenterPoolingHead", in_channels=channels[-1], width=32, level_widths=[16] * (blocks + 1)
    )
    return Encoder(backbone, head, neck, precision="fp32")


@pytest.mark.parametrize(
    ("backbone", "channels"),
    [
        (dict(type="mmpretrain.ResNet", depth=18, base_channels=8, stem_channels=8), (16, 32, 64)),
        (dict(type="mmpretrain.ConvNeXt", arch="atto", gap_before_final_norm=False), (80, 160, 320)),
        (
            dict(
                type="mmpretrain.SwinTransformer",
                arch=dict(embed_dims=8, depths=[1] * 4, num_heads=[1] * 4),
                pad_small_map=True,
            ),
            (16, 32, 64),
        ),
    ],
)
def test_neck_and_head_work_on_other_backbones_and_sizes(backbone, channels):
    model = hrcn(dict(backbone, out_indices=(1, 2, 3)), channels)
    embeddings = model(torch.randn(2, 3, 160, 96))
    assert embeddings.shape == (2, 2 * 16 + 4 * 8 + 2 * 16) and embeddings.isfinite().all()


def test_wrong_maps_are_named():
    model = hrcn(dict(type="mmpretrain.ResNet", depth=18), (128, 256, 512))
    with pytest.raises(InputError, match=r"needs maps of \[128, 256, 512\] channels, but got \[512\]"):
        model(torch.randn(2, 3, 32, 32))


def test_folding_batch_norms_changes_no_embedding():
    torch.manual_seed(0)
    backbone = dict(
        type="mmmcia.ResNetIBN", base_channels=4, stem_channels=4, out_indices=(1, 2, 3), last_blocks=3
    )
    model, pixels = hrcn(backbone, (32, 64, 128), 3), torch.randn(4, 3, 64, 64)
    for _ in range(3):
        model(pixels)  # moves the statistics off their start
    expected, before = model.eval()(pixels), len(model.state_dict())
    fold_batch_norms(model)
    assert len(model.state_dict()) < 0.7 * before
    torch.testing.assert_close(model(pixels), expected, atol=1e-4, rtol=1e-4)
