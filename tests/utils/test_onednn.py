"""Layers through oneDNN, against PyTorch's own."""

import pytest
import torch
from torch import nn

from mmmcia.models.precision import reduced_precision
from mmmcia.utils import onednn

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@pytest.mark.parametrize(
    ("layer", "shape", "taken"),
    [
        (nn.Linear(6, 5), (3, 6), True),
        (nn.Linear(6, 5, bias=False), (2, 3, 4, 6), True),
        (nn.Linear(6, 5), (6,), True),
        (nn.Linear(6, 5), (7, 6), True),
        (nn.Linear(1, 1), (7, 1), True),
        (nn.Linear(6, 5), (0, 6), False),
        (nn.Linear(6, 5).double(), (3, 6), False),
        (nn.Conv2d(6, 4, 1), (2, 6, 5, 7), True),
        (nn.Conv2d(6, 4, (3, 2), (1, 2), (2, 0), (2, 1), 2, False), (1, 6, 9, 7), True),
        (nn.Conv2d(6, 4, 3, padding=1, padding_mode="reflect"), (2, 6, 5, 7), True),
        (nn.Conv2d(6, 4, 3, padding="same"), (2, 6, 5, 7), False),
        (nn.Conv2d(6, 4, 1), (6, 5, 7), False),
    ],
)
@torch.no_grad()
def test_layers_give_what_pytorch_gives(layer, shape, taken):
    dense = torch.randn(shape, dtype=layer.weight.dtype, generator=torch.Generator().manual_seed(0))
    for x in (dense, dense.transpose(0, -1).contiguous().transpose(0, -1)):
        with torch.profiler.profile() as profile, onednn.Layers():
            found = layer(x)
        torch.testing.assert_close(found, layer(x))
        names = {event.name for event in profile.events()}
        assert taken == (
            not {"aten::addmm", "aten::mm", "aten::conv2d"} & names or "aten::to_mkldnn" in names
        )


@torch.no_grad()
def test_fp32_inference_uses_it_but_leaves_a_callers_autocast_alone(monkeypatch):
    monkeypatch.setattr(onednn, "is_quicker", lambda: True)
    cpu, layer, x = torch.device("cpu"), nn.Linear(6, 5), torch.ones(3, 6)
    assert isinstance(reduced_precision("fp32", cpu), onednn.Layers)
    with torch.autocast("cpu", torch.bfloat16), reduced_precision("fp32", cpu):
        assert layer(x).dtype == torch.bfloat16
