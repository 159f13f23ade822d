"""Each loss against a loop."""

import math
from statistics import mean

import pytest
import torch

from mmmcia.models import CenterLoss, CircleLoss, ContrastiveLoss, IDLoss, TripletLoss

LABELS = torch.tensor([0, 0, 0, 1, 1, 2, 2, 3])


@pytest.fixture(params=range(3))
def x(request):
    return torch.randn(8, 5, generator=torch.Generator().manual_seed(request.param))


def test_drawn_triplets(x):
    triplets = [(0, 1, 3), (0, 2, 7), (4, 3, 5), (0, 1, 3)]
    expected = mean(max(math.dist(x[a], x[p]) - math.dist(x[a], x[n]) + 0.3, 0) for a, p, n in triplets)
    assert TripletLoss()(x, LABELS, torch.tensor(triplets)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("soft", [False, True])
def test_batch_hard(x, soft):
    gaps = [
        max(math.dist(x[a], p) for p in x[label == LABELS])
        - min(math.dist(x[a], n) for n in x[label != LABELS])
        for a, label in enumerate(LABELS[:7])  # the last has no positive
    ]
    expected = mean(math.log1p(math.exp(gap)) if soft else max(gap + 0.3, 0) for gap in gaps)
    assert TripletLoss(soft_margin=soft)(x, LABELS) == pytest.approx(expected, abs=1e-5)


def test_contrastive(x):
    views = [0, 1, 2, 0, 1, 0, 2, 1]
    s = torch.cosine_similarity(x[:, None], x, 2) / 0.1
    terms = [
        math.log1p(
            sum(
                math.exp(s[a, n] - s[a, p])
                for n in range(8)
                if LABELS[n] != LABELS[a] and views[n] != views[a]
            )
        )
        for a in range(8)
        for p in range(8)
        if LABELS[a] == LABELS[p] and views[a] != views[p]
    ]
    assert ContrastiveLoss()(x, LABELS, views=torch.tensor(views)) == pytest.approx(mean(terms), abs=1e-4)


def test_identity_targets_are_09_and_an_equal_share_of_01(x):
    targets = torch.full((8, 5), 0.1 / 4).scatter(1, LABELS[:, None], 0.9)
    assert IDLoss()(x, LABELS) == pytest.approx(-(targets * x.log_softmax(1)).sum(1).mean().item(), abs=1e-5)


def test_circle_and_centre_by_hand():
    own, other = 2 * (1.25 - 0.5) * (0.5 - 0.75), 2 * (0.5 + 0.25) * (0.5 - 0.25)
    loss = CircleLoss(scale=2, margin=0.25)(torch.tensor([[0.5, 0.5]]), torch.tensor([0]))
    assert loss == pytest.approx(math.log1p(math.exp(other - own)))
    centre = CenterLoss(2, 2, loss_weight=1)
    centre.centres.data = torch.tensor([[0.0, 0], [1, 1]])
    assert centre(torch.tensor([[3.0, 4], [1, 1]]), torch.tensor([0, 1])).item() == 12.5


@pytest.mark.parametrize(
    "loss", [TripletLoss(soft_margin=True), TripletLoss(distance="asnet"), ContrastiveLoss()]
)
@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [0, 0, 0, 0], [0, 1, 2, 3]])
def test_equal_embeddings_and_degenerate_batches_give_finite_gradients(loss, labels):
    x = torch.ones(4, 6, requires_grad=True)
    loss(x, torch.tensor(labels)).backward()
    assert x.grad.isfinite().all()


def test_distances_stay_fp32_under_autocast(x):
    expected = TripletLoss()(x + 100, LABELS)
    with torch.autocast("cpu", torch.bfloat16):
        assert TripletLoss()(x + 100, LABELS) == expected
