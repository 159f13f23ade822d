"""Every shipped config builds, trains and tests, and has the published size."""

import numpy as np
import pytest
import torch
import yaml
from support import ROOT

from mmmcia.association.distances import distance_named
from mmmcia.association.protocol import score_association
from mmmcia.config.filling import fill, fill_from_top_level
from mmmcia.config.loading import load_config
from mmmcia.models.build import build_part
from mmmcia.registry import DATA_SAMPLERS, DATASETS
from mmmcia.retrieval.scores import Embedded, score_draws, score_leave_one_out
from mmmcia.utils.errors import InputError

CONFIGS = sorted(
    str(p.relative_to(ROOT)) for p in (ROOT / "configs").rglob("*.py") if "_base_" not in p.parts
)
TABLE_2 = {  # millions of parameters
    **{"tripletnet_r18": 11, "tripletnet_r50": 24, "tripletnet_r101": 43},
    **{"asnet_r18": 22, "asnet_r50": 47, "asnet_r101": 85},
    **{"vit_baseline_t": 6, "vit_baseline_s": 22, "vit_baseline_b": 87},
    **{"deit_baseline_t": 6, "deit_baseline_s": 22, "deit_baseline_b": 87},
    **{"../vit_p3de_messytable": 6, "vit_p3de_s": 22, "vit_p3de_b": 87},
    **{"deit_p3de_t": 6, "deit_p3de_s": 23, "deit_p3de_b": 88},  # the paper has 87 for 87.7
}


def parameters(name, **facts):
    config = load_config(ROOT / "configs" / name)
    fill_from_top_level(config)
    fill(config.model, facts)
    with torch.device("meta"), pytest.MonkeyPatch.context() as patch:  # shapes without values
        linspace = torch.linspace
        patch.setattr(torch, "linspace", lambda *args: linspace(*args, device="cpu"))
        model = build_part(config.model)
    return model, sum(p.numel() for p in model.parameters())


@pytest.mark.parametrize(("name", "millions"), TABLE_2.items())
def test_sizes_match_table_2(name, millions):
    model, count = parameters(f"association/{name}.py")
    if hasattr(model.backbone, "embed_dims"):  # the table counts ImageNet's classifier, which is never used
        count += 1000 * (model.backbone.embed_dims + 1) * model.backbone.num_extra_tokens
    assert round(count / 1e6) == millions


@pytest.mark.parametrize(("classes", "count"), [(None, 53_342_084), (576, 55_406_468), (30_671, 163_266_948)])
def test_hrcn_has_the_authors_size(classes, count):
    assert parameters("hrcn_veri776.py", num_classes=classes)[1] == count


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_takes_a_training_and_a_test_step(name, scenes_root, crops_table):
    """On the full network and the config's own sampler, losses and metric, with small patches and batches."""
    from mmengine.dataset import pseudo_collate
    from mmengine.evaluator import Evaluator
    from mmengine.optim import build_optim_wrapper

    from mmmcia.registry import PARAM_SCHEDULERS

    # Separate patches are half as large. On a ResNet's input of 16 pixels, oneDNN's AMX kernels give a wrong
    # bf16 gradient for the last strided convolution, whose map is then 1×1.
    halved = load_config(ROOT / name).model.backbone.type == "mmmcia.SeparatePatches"
    config = load_config(ROOT / name, {"patch.size": 64 if halved else 32})
    of_scenes = config.train_dataloader.dataset.type == "mmmcia.SceneDataset"
    config.data_root, config.layout = (
        (str(scenes_root), "messytable") if of_scenes else (str(crops_table), "table")
    )
    fill_from_top_level(config)
    sizes = {"triplets": 2, "view_pairs": 1, "views": 2, "identities": 2, "instances": 2}
    sampler = config.train_dataloader.sampler
    sampler.update({name: size for name, size in sizes.items() if name in sampler})
    dataset = DATASETS.build(config.train_dataloader.dataset)
    fill(config.model, dataset.metainfo)
    with (
        pytest.MonkeyPatch.context() as patch
    ):  # drawing 87 million normal numbers takes longer than the steps
        patch.setattr(
            torch.nn.init, "kaiming_uniform_", lambda weight, **_: weight.data.copy_(_noise(weight))
        )
        model = build_part(config.model)
    optimiser = build_optim_wrapper(model, config.optim_wrapper)
    schedules = (
        config.param_scheduler if isinstance(config.param_scheduler, list) else [config.param_scheduler]
    )
    for schedule in schedules:
        PARAM_SCHEDULERS.build(schedule, default_args={"optimizer": optimiser, "end": 10})

    step = next(
        iter(
            DATA_SAMPLERS.build(config.train_dataloader.sampler, default_args={"dataset": dataset, "seed": 0})
        )
    )
    losses = model(**model.data_preprocessor(pseudo_collate([dataset[step]])), mode="loss")
    optimiser.backward(model.parse_losses(losses)[0])
    unused = [name for name, p in model.named_parameters() if p.grad is None]
    assert not unused or config.get("find_unused_parameters")  # several GPUs would stop at them
    optimiser.step()

    ((views, fields),) = dataset.groups([0] if of_scenes else range(12))
    if of_scenes:
        views = [view.select(np.argsort(view.identities)[:4]) for view in views[:2]]
        fields = {"scene": type(fields["scene"])("small", tuple(views))}
    dataset.groups = lambda indices: [(views, fields)]
    evaluator = Evaluator(config.test_evaluator)
    with torch.no_grad():
        (sample,) = model.eval().test_step(pseudo_collate([dataset[0]]))
    evaluator.process([sample])
    embeddings = sample.pred_feature.numpy()
    assert len(np.unique(embeddings, axis=0)) == len(embeddings) == (8 if of_scenes else 12)
    if of_scenes:
        distance = distance_named(config.test_evaluator.get("distance", "euclidean"))
        options = {"esc": config.test_evaluator.get("esc", False), "distance": distance}
        assert (
            evaluator.evaluate(1)["AP"] == score_association([fields["scene"]], [embeddings], **options)["AP"]
        )
    else:
        items = Embedded(embeddings, fields["crops"].identities, fields["crops"].cameras)
        draws = config.test_evaluator.get("draws")
        expected = score_draws(items, draws=draws) if draws else score_leave_one_out(items)
        assert evaluator.evaluate(12)["mAP"] == pytest.approx(expected["mAP"])


_NOISE = torch.randn(4096 * 1025, generator=torch.Generator().manual_seed(0))


def _noise(weight):
    return _NOISE[: weight.numel()].view(weight.shape) * weight[0].numel() ** -0.5 / 2


def test_the_model_index_lists_every_config():
    index = yaml.safe_load((ROOT / "model-index.yml").read_text())
    listed = [
        model["Config"]
        for file in index["Import"]
        for model in yaml.safe_load((ROOT / file).read_text())["Models"]
    ]
    assert sorted(listed) == CONFIGS


def test_an_option_that_does_not_merge_is_a_short_error():
    with pytest.raises(InputError, match=r"reid/baseline: .*_delete_=True"):
        load_config("reid/baseline", {"model.neck.type": "mmmcia.P3DENeck"})


def test_shipped_configs_are_found_by_name():
    assert load_config("association/asnet_r18").model.head.loss_metric.margin == 3
    with pytest.raises(InputError, match=r"no such config\. Shipped ones include fast_messytable"):
        load_config("fats_messytable")
