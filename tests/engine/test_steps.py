"""A training step as a GPU takes it: few shapes, and nothing read back. The CPU runs the same code."""

from collections import Counter
from itertools import islice

import pytest
import torch
from support import TASKS, TINY
from torch.utils._python_dispatch import TorchDispatchMode

from mmmcia.engine import run
from mmmcia.models import ContrastiveLoss, TripletLoss
from mmmcia.structures.sample import Place
from mmmcia.utils.transfer import padded_size

AS_ON_A_GPU = {"train_dataloader.dataset.on_device": "decoding", "model.precision": "fp32"}
CONTRASTIVE = {
    "model.head.loss_metric": dict(_delete_=True, type="mmmcia.ContrastiveLoss"),
    "train_dataloader.sampler": dict(_delete_=True, type="mmmcia.SceneSampler", pad=True),
}
SET_UPS = {
    "triplets": ("association", {"train_dataloader.sampler.pad": True}),
    "scenes": ("association", CONTRASTIVE),
    "identities": ("retrieval", {}),
}


def runner_of(task, data_of, options):
    return run.Runner.from_cfg(run.configure(TINY[task], options, data_root=data_of[task], work_dir="w"))


class Operators(TorchDispatchMode):
    """Each operator that runs, with its results' shapes."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        masks = [
            a
            for group in args
            if isinstance(group, list)
            for a in group
            if getattr(a, "dtype", 0) == torch.bool
        ]
        result = function(*args, **kwargs or {})
        self.seen.append(
            ("mask" if masks and "index" in str(function) else str(function), getattr(result, "shape", ()))
        )
        return result


@pytest.mark.parametrize("name", SET_UPS)
def test_a_step_reads_nothing_back_and_its_shapes_follow_from_its_padded_size(name, data_of):
    task, options = SET_UPS[name]
    runner = runner_of(task, data_of, AS_ON_A_GPU | options)
    model, shapes, counts = runner.model, {}, set()
    model.precision = "bf16"
    for number, batch in enumerate(islice(runner.train_dataloader, 30)):
        with Operators() as loading:
            data = model.data_preprocessor(batch, True)
        with Operators() as step:
            model.parse_losses(model(**data, mode="loss"))[0].backward()
        model.zero_grad()
        waits = ("_local_scalar_dense", "nonzero", "mask", "masked_select", "unique", "equal", "is_nonzero")
        assert not [op for op, _ in loading.seen + step.seen if op == "mask" or op.split(".")[1] in waits]
        counts.add(int((data["data_samples"][0].gt_label >= 0).sum()))
        if number:  # the first also fills caches
            assert shapes.setdefault(len(data["inputs"]), Counter(step.seen)) == Counter(step.seen)
    assert len(shapes) <= 4 and (name == "identities" or len(counts) > len(shapes))


@pytest.mark.parametrize("name", SET_UPS)
def test_padding_and_cutting_on_the_device_change_no_loss_or_gradient(name, data_of):
    task, options = SET_UPS[name]
    plain = {"model.precision": "fp32"} | (
        {} if task == "retrieval" else {"train_dataloader.sampler.pad": False}
    )
    found = []
    for settings in (options | AS_ON_A_GPU, options | plain):
        runner = runner_of(task, data_of, settings)
        data = runner.model.data_preprocessor(next(iter(runner.train_dataloader)), True)
        torch.manual_seed(0)
        loss = sum(runner.model(**data, mode="loss").values())
        found.append((loss, *torch.autograd.grad(loss, next(runner.model.neck.parameters()))))
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-2)


@pytest.mark.parametrize("loss", [TripletLoss(), TripletLoss(soft_margin=True), ContrastiveLoss()])
def test_padding_is_no_anchor_positive_or_negative(loss):
    x, labels = (
        torch.randn(9, 4, generator=torch.Generator().manual_seed(0)),
        torch.tensor([0, 0, 1, 1, 1, 2, -1, -1, -1]),
    )
    assert loss(x, labels) == pytest.approx(loss(x[:6], labels[:6]).item())
    assert loss(x, torch.arange(9)) == 0


def test_a_loss_of_ones_own_never_sees_padding(data_of):
    class Counting(torch.nn.Module):
        def forward(self, embeddings, labels, views):
            assert len(embeddings) == len(labels) == len(views) and labels.min() >= 0
            return torch.tensor(float(len(labels)))

    runner = runner_of("association", data_of, CONTRASTIVE)
    runner.model.head.metric_losses[0] = Counting()
    data = runner.model.data_preprocessor(next(iter(runner.train_dataloader)), True)
    assert runner.model(**data, mode="loss")["loss_counting"] < len(data["inputs"])


@pytest.mark.parametrize("task", TASKS)
def test_the_network_compiles_as_one_graph(task, data_of):
    if task == "retrieval" and not hasattr(torch.compiler, "is_compiling"):
        pytest.skip("this PyTorch cannot trace a cached function")
    model = runner_of(task, data_of, {}).model
    side = 16 if task == "association" else 64
    pixels, place = (
        torch.randn(4, 3, side, side),
        (torch.zeros(4).long(), torch.ones(4, 4), torch.full((4, 2), 9.0)),
    )
    compiled = torch.compile(model.extract_feat, backend="eager", fullgraph=True)
    model.eval()
    torch.testing.assert_close(compiled(pixels, Place(*place)), model.extract_feat(pixels, Place(*place)))


def test_padded_sizes_are_few_and_near():
    sizes = [padded_size(count) for count in range(1, 1025)]
    assert len(set(sizes)) == 20 and all(0 <= size - n < max(16, n / 4) for n, size in enumerate(sizes, 1))
