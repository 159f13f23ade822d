"""The machine's limit: how fast it multiplies large matrices, and how much multiplying each job needs."""

from functools import partial
from pathlib import Path

from benchmarks.encoders import Inputs
from benchmarks.timing import Figures, device, fresh, median_of

_SIDES = {"cpu": 2048, "cuda": 8192}


def limit(inputs: Inputs) -> Figures:
    names = ("vit_p3de_messytable", "fast_messytable", "hrcn_veri776")
    return {"GFLOP/s": fresh(_rates), "GFLOP a crop": {n: fresh(_work, inputs.model(n)) for n in names}}


def _rates() -> Figures:
    import torch

    from mmmcia.models.precision import has_fast_bf16
    from mmmcia.retrieval.products import product

    side, multiply = _SIDES[device()], product if device() == "cpu" else torch.nn.functional.linear
    first, second = torch.rand(2, side, side, device=device())
    products = {"fp32": partial(multiply, first, second)}
    if has_fast_bf16(device()):
        products["bf16"] = partial(multiply, first.bfloat16(), second.bfloat16())
    return {name: 2e-9 * side**3 / median_of(job, 15)["seconds"] for name, job in products.items()}


def _work(checkpoint: Path) -> Figures:
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    from mmmcia.apis import load_model
    from mmmcia.structures.sample import Place

    model = load_model(checkpoint, device="cpu")
    place = Place(torch.zeros(1).long(), torch.ones(1, 4), torch.ones(1, 2))
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:  # it misses fused attention
        model.encoder().embed(torch.zeros(1, 3, *model.patch.size), place)
    return {"forward": counter.get_total_flops() / 1e9}
