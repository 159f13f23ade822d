from collections import Counter
from itertools import islice

import numpy as np
import pytest

from mmmcia.datasets.crops import CropDataset
from mmmcia.datasets.samplers import IdentitySampler, SceneSampler, ViewPairSampler
from mmmcia.datasets.samplers.view_pairs import draw_triplets
from mmmcia.datasets.scenes import SceneDataset
from mmmcia.structures import Scene, View
from mmmcia.utils.errors import InputError


@pytest.fixture(scope="module")
def scenes(scenes_root):
    return SceneDataset(scenes_root, "train", patch=dict(type="mmmcia.JointPatchGeneration", size=8))


def described(dataset):
    """(crops, 3): the scene, camera and identity of each crop."""
    return np.array([(s.name, v.camera, i) for s in dataset.scenes() for v in s.views for i in v.identities])


def crops_with(counts):
    dataset = CropDataset.__new__(CropDataset)
    dataset.labels = np.random.default_rng(0).permutation(np.arange(len(counts)).repeat(counts))
    dataset.source, dataset.pipeline = "t", None
    return dataset


def test_an_epoch_visits_every_ordered_view_pair_with_sound_triplets(scenes):
    sampler, facts, visited = ViewPairSampler(scenes, seed=0), described(scenes), Counter()
    for step in sampler:
        assert len(set(step.crops)) == len(step.crops) and step.pairing["triplets"].shape == (64, 3)
        anchor, positive, negative = facts[step.crops[step.pairing["triplets"].T]]
        assert (anchor[:, [0, 2]] == positive[:, [0, 2]]).all() and (anchor[:, 1] != positive[:, 1]).all()
        assert (positive[:, :2] == negative[:, :2]).all() and (positive[:, 2] != negative[:, 2]).all()
        labels = step.labels[step.pairing["triplets"]]
        assert (labels[:, 0] == labels[:, 1]).all() and (labels[:, 0] != labels[:, 2]).all()
        visited.update(set(zip(anchor[:, 0], anchor[:, 1], positive[:, 1], strict=True)))
    assert len(sampler) == 6 * 72 / 3 and len(visited) == 6 * 72 and set(visited.values()) == {1}


def test_half_of_the_negatives_are_copies_and_three_tenths_look_alikes():
    n = np.arange(24)
    labels = dict(identities=n.astype(str), classes=(n // 6).astype(str), subclasses=(n // 3).astype(str))
    scene = Scene("s", tuple(View(c, np.zeros((24, 4)), **labels) for c in "ab"))
    anchor, _, negative = draw_triplets(scene, 0, 1, 20, np.random.default_rng(0)).T % 24
    assert (anchor // 3 == negative // 3).sum() == 10 and (anchor // 6 == negative // 6).sum() == 16


def test_a_step_gives_the_crops_that_it_names(scenes):
    step = next(iter(ViewPairSampler(scenes, seed=0)))
    boxes = np.concatenate([view.boxes for scene in scenes.scenes() for view in scene.views])
    sample = scenes[step]["data_samples"]
    assert (sample.box == boxes[step.crops]).all() and (
        sample.camera == described(scenes)[step.crops, 1]
    ).all()


@pytest.mark.parametrize("max_crops", [256, 12])
def test_scene_batches_label_objects_and_views(scenes, max_crops):
    for step in SceneSampler(scenes, scenes=2, views=3, max_crops=max_crops, seed=0):
        facts = described(scenes)[step.crops]
        for numbers, columns in ((step.labels, [0, 2]), (step.pairing["views"], [0, 1])):
            assert (
                (numbers[:, None] == numbers) == (facts[:, None, columns] == facts[:, columns]).all(2)
            ).all()
        assert (
            len(set(step.pairing["views"])) == 6 and len(set(step.labels)) < len(step.crops) <= 2 * max_crops
        )


def test_identity_batches_use_each_group_once_a_pass():
    dataset = crops_with([9, 8, 4, 4, 2, 5])
    sampler = IdentitySampler(dataset, identities=2, instances=4, seed=0)
    assert len(sampler) == 4
    steps = list(islice(sampler, 3))  # a pass has three or four batches
    for step in steps:
        groups = dataset.labels[step.crops].reshape(2, 4)
        assert (groups == groups[:, :1]).all() and groups[0, 0] != groups[1, 0]
    plenty = [crop for step in steps for crop in step.crops if dataset.labels[crop] != 4]
    assert len(set(plenty)) == len(plenty)


def test_a_batch_that_the_data_or_the_processes_cannot_fill_is_refused(monkeypatch):
    with pytest.raises(InputError, match="a batch needs 12 identities, and there are 3"):
        IdentitySampler(crops_with([4, 4, 4]), seed=0)
    monkeypatch.setattr("mmengine.dist.get_dist_info", lambda: (0, 5))
    with pytest.raises(InputError, match="48 crops does not divide among 5 processes"):
        IdentitySampler(crops_with([4] * 12), seed=0)


@pytest.mark.parametrize(
    ("counts", "instances"),
    [([2] * 6, 2), ([1] * 6, 2), ([3] * 6, 3), ([9] * 6, 4), ([2] * 4, 3), ([2] * 3, 4)],
)
def test_groups_fit_identities_with_few_crops_in_a_batch_of_the_same_size(counts, instances):
    step = next(iter(IdentitySampler(crops_with(counts), 3, 4, seed=0, fit_groups=True)))
    assert np.unique(step.labels, return_counts=True)[1].tolist() == [instances] * (12 // instances)
    assert (len(set(step.crops)) == 12) == (counts[0] >= instances)


@pytest.fixture(params=[ViewPairSampler, SceneSampler, IdentitySampler])
def make(request, scenes):
    dataset = crops_with([7] * 30) if request.param is IdentitySampler else scenes
    return lambda: request.param(dataset, seed=3)


def test_any_step_can_be_the_first_and_epochs_differ(make):
    unbroken, resumed = make(), make()
    first = next(iter(unbroken))
    unbroken.set_epoch(2)
    resumed.start = 2 * len(resumed) + 2
    expected = list(islice(unbroken, 3))
    assert np.array_equal(next(iter(resumed)).crops, expected[2].crops)
    assert not np.array_equal(first.crops, expected[0].crops)


def test_processes_share_out_one_global_batch(make, monkeypatch):
    whole, shares = next(iter(make())), []
    for rank in range(3):
        monkeypatch.setattr("mmengine.dist.get_dist_info", lambda rank=rank: (rank, 3))
        shares.append(next(iter(make())))
    for field in ("crops", "labels", "seeds"):
        assert np.array_equal(
            np.concatenate([getattr(share, field) for share in shares]), getattr(whole, field)
        )
