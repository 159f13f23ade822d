import numpy as np
import pytest

from mmmcia.retrieval.clustering import agreement, has_repeats, pseudo_labels, without_camera_look


def crops(seed, repeats, identities=30, cameras=3):
    """Embeddings in which the camera counts for five times as much as the identity."""
    rng = np.random.default_rng(seed)
    identity, camera = np.indices((identities, cameras, repeats))[:2].reshape(2, -1)
    own, look, view = (
        rng.normal(size=(*shape, 64)) for shape in ((identities,), (cameras,), (identities, cameras))
    )
    noise = rng.normal(size=(len(identity), 64))
    return own[identity] + 5 * look[camera] + view[identity, camera] + noise / 3, identity, camera.astype(str)


@pytest.mark.parametrize("seed", range(3))
def test_identities_are_found_across_cameras_that_look_nothing_alike(seed):
    embeddings, truth, cameras = crops(seed, 10)
    vectors = without_camera_look(embeddings, cameras)
    assert has_repeats(vectors, cameras)
    assert agreement(pseudo_labels(vectors, cameras, True, 0.65, 15, 4), truth) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_with_one_crop_a_camera_no_two_of_a_camera_are_joined(seed):
    embeddings, truth, cameras = crops(seed, 1)
    vectors = without_camera_look(embeddings, cameras)
    assert not has_repeats(vectors, cameras)
    labels = pseudo_labels(vectors, cameras, False, 0.65, 15, 4)
    assert len(set(zip(labels, cameras, strict=True))) == len(labels) and agreement(labels, truth) > 0.7


def test_copies_of_one_crop_and_a_camera_with_a_single_crop_have_labels():
    cameras = np.array(["a"] * 20 + ["b"])
    vectors = without_camera_look(np.ones((21, 8)), cameras)
    assert pseudo_labels(vectors, cameras, True, 0.65, 15, 4).shape == (21,)


def test_agreement_is_the_f1_of_pairs():
    first, second = np.random.default_rng(0).integers(5, size=(2, 40))
    a, b = (np.triu(labels[:, None] == labels, 1) for labels in (first, second))
    assert agreement(first, second) == pytest.approx(2 * (a & b).sum() / (a.sum() + b.sum()))
