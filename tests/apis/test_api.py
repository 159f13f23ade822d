"""The Python API, on files and arrays."""

import gc
import json
import sys
import tracemalloc
from dataclasses import replace
from itertools import islice, repeat
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from support import TASKS

from mmmcia.apis import associate, associate_scenes, explain_pair, export_onnx, index, load_model, search
from mmmcia.apis.associate import associate_fixed, learn_rig
from mmmcia.datasets.readers.messytable import read_messytable
from mmmcia.datasets.readers.table import read_table
from mmmcia.datasets.transforms import JointPatchGeneration
from mmmcia.structures import Scene, View
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import read_image


@pytest.fixture(scope="module")
def scene(scenes_root):
    return read_messytable(scenes_root / "labels/test.json")[0]


@pytest.fixture(scope="module")
def model(trained):
    return load_model(trained("association"), precision="fp32")


def embedded(model, *views):
    return next(model.embed_each([views]))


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


def test_an_unknown_camera_is_announced_and_is_no_known_one(model, scene):
    view = scene.views[0]
    with pytest.warns(UserWarning, match="and not 'roof'; those get the mean"):
        unknown = embedded(model, View("roof", view.boxes, view.image))
    for camera in model.cameras:
        assert np.abs(unknown - embedded(model, View(camera, view.boxes, view.image))).max() > 1e-3


def test_a_larger_image_gives_the_same_place(model):
    small, large = (np.full((270 * k, 480 * k, 3), 90, np.uint8) for k in (1, 4))
    box = np.array([[100.0, 50, 140, 90]])
    same, larger, elsewhere = embedded(
        model, View("3", box, small), View("3", 4 * box, large), View("3", box, large)
    )
    np.testing.assert_allclose(larger, same, atol=1e-5)
    assert np.abs(elsewhere - same).max() > 1e-3


def test_fixed_cameras_give_the_ids_of_their_rig_with_each_scene_embedded_once(
    model, scenes_root, monkeypatch
):
    scenes = read_messytable(scenes_root / "labels/test.json")
    # The rig then learns from the first and the last scene only.
    monkeypatch.setattr(sys.modules["mmmcia.apis.associate"], "_RIG_BOXES", sum(map(len, scenes)))
    expected = [s.object_ids.tolist() for _, s in associate_scenes(model, scenes, learn_rig(model, scenes))]
    with mock.patch.object(model, "_start_embedding", wraps=model._start_embedding) as embed:
        assert [s.object_ids.tolist() for _, s in associate_fixed(model, scenes)] == expected
    assert embed.call_count == 3


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_stream_gives_each_group_its_own_embeddings_up_to_a_missing_image(model, scene, threads):
    groups = [scene.views, [], scene.views[1:2], [replace(scene.views[0], image=Path("missing.jpg"))]]
    whole = embedded(model, *scene.views)
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        stream = model.embed_each(groups)
        for expected in (whole, whole[:0], scene.split(whole)[1]):
            np.testing.assert_allclose(next(stream), expected, atol=1e-5)
        with pytest.raises(InputError, match=r"missing\.jpg"):
            next(stream)
    finally:
        torch.set_num_threads(before)


def test_a_stream_of_scenes_holds_no_more_memory_as_it_goes(model, scene):
    small = Scene("s", tuple(view.select(np.arange(3)) for view in scene.views[:2]))
    stream, held = associate_scenes(model, repeat(small)), []
    tracemalloc.start()
    for _ in range(2):
        assert sum(1 for _ in islice(stream, 40)) == 40
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 2e6  # one decoded frame is 0.4 MB


def test_search_finds_what_was_indexed_and_refuses_another_model(trained, model, crops_table):
    crops, reid = read_table(crops_table).crops(), load_model(trained("retrieval"))
    assert index(reid, "g", crops.images[:5], identities=crops.identities[:5]) == 5
    assert index(reid, "g", [read_image(crops.images[9])], names=["from memory"]) == 6
    first, second = search(reid, "g", [crops.images[3], crops.images[9]], top_k=2)
    assert (first[0].image, first[0].identity, first[0].is_match) == (
        crops.images[3],
        crops.identities[3],
        True,
    )
    assert second[0].image == "from memory" and second[0].score == pytest.approx(1, abs=1e-3)
    with pytest.raises(InputError, match="model"):
        search(model, "g", crops.images[:1], cameras=["1"])


@pytest.mark.parametrize("task", TASKS)
def test_onnx_goes_from_frames_and_boxes_to_our_embeddings(trained, scene, task):
    runtime = pytest.importorskip("onnxruntime")
    model = load_model(trained(task), precision="fp32")
    export_onnx(model, "m.onnx")
    session = runtime.InferenceSession("m.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["cameras"]) == list(model.cameras)
    for views in (scene.views[:1], scene.views[:3]):
        frames = np.arange(len(views)).repeat([len(view) for view in views])
        inputs = {"images": np.stack([read_image(v.image) for v in views]), "frames": frames}
        inputs["boxes"] = np.concatenate([v.boxes for v in views], dtype=np.float32)
        (found,) = session.run(None, inputs | ({"cameras": frames} if model.cameras else {}))
        expected = embedded(model, *views)
        assert np.abs(found - expected).max() < 0.05 * np.abs(expected - expected.mean(0)).max()


@pytest.mark.parametrize("zoom_out", [1, 1.1, 1.3, 2])
def test_the_onnx_graph_cuts_the_same_windows_where_a_margin_is_nearly_whole(zoom_out):
    runtime = pytest.importorskip("onnxruntime")
    from mmmcia.apis.export import _cutting_graph

    rng, patch = np.random.default_rng(0), JointPatchGeneration(16, zoom_out)
    image = rng.integers(256, size=(200, 300, 3), dtype=np.uint8)
    corners = rng.integers(-10, 190, (200, 2))
    boxes = np.hstack([corners, corners + 20 * rng.integers(1, 4, (200, 2))]).astype(np.float32)
    session = runtime.InferenceSession(_cutting_graph(patch).SerializeToString())
    (found,) = session.run(["patches"], {"images": image[None], "frames": np.zeros(200, int), "boxes": boxes})
    assert np.abs(found.astype(int) - patch.cut(image, boxes.astype(float))).max() <= 1


def test_an_export_that_disagrees_with_pytorch_is_not_written(model, monkeypatch, tmp_path):
    pytest.importorskip("onnxruntime")
    from mmmcia.apis import export

    monkeypatch.setattr(export, "_CUT", export._CUT.replace("Sub(low, margin)", "Identity(low)"))
    with pytest.raises(InputError, match="off PyTorch's"):
        export_onnx(model, "m.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("task", TASKS)
def test_openvino_and_bf16_agree_with_fp32(trained, scene, task):
    from importlib.util import find_spec

    if find_spec("openvino") is None:
        pytest.skip("needs openvino")
    exact = embedded(load_model(trained(task), precision="fp32"), *scene.views)
    quick = embedded(load_model(trained(task), precision="fp32", runtime="openvino"), *scene.views)
    np.testing.assert_allclose(quick, exact, atol=1e-3, rtol=1e-3)
    assert sys.modules["openvino_telemetry"] is None
    rough = embedded(load_model(trained(task), precision="bf16"), *scene.views)
    assert 0 < np.linalg.norm(rough - exact) < 0.1 * np.linalg.norm(exact)


@pytest.mark.parametrize("task", TASKS)
def test_grad_cam_draws_a_map_that_depends_on_the_other_crop(trained, scene, task):
    pytest.importorskip("pytorch_grad_cam")
    model = load_model(trained(task))
    one, *others = (view.select(np.array([0])) for view in scene.views[:3])
    first, second = (explain_pair(model, one, other) for other in others)
    side = model.patch.size[0]
    assert first.shape == (2 * side, 2 * side, 3) and (first[:side, :side] == second[:side, :side]).all()
    assert (first[side:, :side] != second[side:, :side]).any()
