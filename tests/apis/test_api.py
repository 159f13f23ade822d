"""The Python API, on files and arrays."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from support import TASKS

from mmmcia.apis import explain_pair, export_onnx, load_model
from mmmcia.datasets.transforms import JointPatchGeneration
from mmmcia.structures import View
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import read_image


def embedded(model, *views):
    return next(model.embed_each([views]))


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
