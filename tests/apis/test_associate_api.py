"""Association from Python, on files and arrays."""

import gc
import tracemalloc
from itertools import islice, repeat
from unittest import mock

import numpy as np
import pytest
import torch
from rooms import fields_of

from mmmcia.apis import associate, associate_scenes, learn_rig
from mmmcia.association.solver import EstimatedGeometry, SolverConfig
from mmmcia.association.solver.simulation import simulate, simulate_room
from mmmcia.datasets.readers.messytable import read_messytable
from mmmcia.structures import Scene
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import read_image


def partition(ids):
    flat = np.concatenate([ids[camera] for camera in sorted(ids)])
    return (flat[:, None] == flat).tolist()


def test_paths_arrays_and_tensors_in_any_order_give_the_same_objects(model, scene):
    first = associate(
        model,
        {v.camera: str(v.image) for v in scene.views},
        {v.camera: v.boxes.tolist() for v in scene.views},
    )
    images = {v.camera: read_image(v.image) for v in reversed(scene.views)}
    second = associate(model, images, {v.camera: torch.tensor(v.boxes) for v in scene.views})
    assert partition(first.object_ids) == partition(second.object_ids) and first.positions is None
    for view in scene.views:
        assert len(set(first.object_ids[view.camera])) == len(first.confidence[view.camera]) == len(view)


def test_calibration_gives_positions(model, scene):
    images, boxes, cameras = (
        {v.camera: getattr(v, name) for v in scene.views} for name in ("image", "boxes", "calibration")
    )
    result = associate(model, images, boxes, calibration=cameras)
    assert result.positions.shape == (1 + max(ids.max() for ids in result.object_ids.values()), 3)
    assert np.isfinite(result.positions).all(1).mean() > 0.5


def test_det_data_samples_keep_their_order_and_low_scores_get_no_id(model, scene):
    structures = pytest.importorskip("mmdet.structures")
    from mmengine.structures import InstanceData

    boxes = {}
    for view in scene.views:
        corners = torch.tensor([[1, 1, 30, 30], *(view.boxes + np.array([0, 0, 1, 1])).tolist()])
        found = InstanceData(bboxes=corners, scores=torch.tensor([0.1] + [0.9] * len(view)))
        boxes[view.camera] = structures.DetDataSample(pred_instances=found)
    images = {v.camera: v.image for v in scene.views}
    result, plain = (
        associate(model, images, boxes),
        associate(model, images, {v.camera: v.boxes for v in scene.views}),
    )
    assert all(result.object_ids[c].tolist() == [-1, *plain.object_ids[c]] for c in images)


def test_one_camera_and_no_boxes_have_answers(model, scene):
    view = scene.views[0]
    assert sorted(associate(model, {"1": view.image}, {"1": view.boxes}).object_ids["1"]) == list(
        range(len(view))
    )
    assert associate(model, {"1": view.image, "2": view.image}, {"1": [], "2": []}).object_ids["2"].size == 0


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([[5, 5, 1, 9]], "box 1: the box is inverted"),
        ([[1, 2, 3]], r"shape \(n, 4\)"),
        ([[900, 0, 950, 9]], "outside the image"),
        ([[0, 0, np.nan, 9]], "NaN"),
    ],
)
def test_bad_boxes_are_named(model, scene, boxes, message):
    with pytest.raises(InputError, match=f"camera 1.*{message}"):
        associate(model, {"1": scene.views[0].image}, {"1": boxes})


def test_pooled_scenes_are_embedded_once_each(model, scenes_root):
    scenes = read_messytable(scenes_root / "labels/test.json")
    with mock.patch.object(model, "_start_embedding", wraps=model._start_embedding) as embed:
        solved = list(associate_scenes(model, scenes, EstimatedGeometry(), cameras="fixed"))
    assert [scene for scene, _ in solved] == scenes and embed.call_count == 3
    assert all(solution.map_positions is not None for _, solution in solved)


def test_a_stream_of_scenes_holds_no_more_memory_as_it_goes(model, scene):
    small = Scene("s", tuple(view.select(np.arange(3)) for view in scene.views[:2]))
    stream, held = associate_scenes(model, repeat(small), config=SolverConfig(stream_scenes=20)), []
    tracemalloc.start()
    for _ in range(2):
        assert sum(1 for _ in islice(stream, 40)) == 40
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 2e6  # one decoded frame is 0.4 MB


def test_boxes_alone_with_a_plain_dictionary_or_a_rigs_file():
    samples = simulate_room(0, 20, views=3)
    scene = samples[0][0]
    boxes, truth = {v.camera: v.boxes for v in scene.views}, {v.camera: v.identities for v in scene.views}
    learn_rig(None, [scene for scene, _ in samples]).save("rig.json")
    calibration = {view.camera: fields_of(view.calibration) for view in scene.views}
    for options in ({"calibration": calibration}, {"rig": "rig.json"}):
        result = associate(None, None, boxes, **options)
        assert partition(result.object_ids) == partition(truth) and np.isfinite(result.map_positions).all()


def test_embeddings_from_another_model(model):
    scene, vectors = simulate(0, views=3, copies=1)
    boxes, truth = {v.camera: v.boxes for v in scene.views}, {v.camera: v.identities for v in scene.views}
    embeddings = dict(zip(boxes, map(torch.tensor, scene.split(vectors)), strict=True))
    assert partition(associate(None, None, boxes, embeddings=embeddings).object_ids) == partition(truth)
    with pytest.raises(InputError, match=r"camera 2: \d+ boxes, but embeddings of shape \(1, 32\)"):
        associate(None, None, boxes, embeddings=embeddings | {"2": vectors[:1]})
    with pytest.raises(InputError, match="camera 1 has no image for the model"):
        associate(model, None, boxes)
    with pytest.raises(InputError, match="scene 0 has no embeddings"):
        list(associate_scenes(None, [scene], embeddings=[]))
