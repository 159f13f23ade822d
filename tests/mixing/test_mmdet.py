"""A real MMDetection model as the source of boxes, and our encoder in its tracker."""

import csv
import importlib.util
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, Touches

from mmmcia.apis import associate, load_model
from mmmcia.apis.detector import Detector, class_names
from mmmcia.datasets.readers.messytable import read_messytable
from mmmcia.models.tensor_files import read_tensors

COMPILED = importlib.util.find_spec("mmcv._ext") is not None
needs_ops = pytest.mark.skipif(not COMPILED, reason="needs compiled mmcv: scripts/test_stack.sh classic")
CONFIG = ROOT / "examples/small_detector.py"


@pytest.fixture(scope="module")
def detector(scenes_root, tmp_path_factory):
    from benchmarks.detector import train_detector

    return train_detector(scenes_root, tmp_path_factory.mktemp("detector"), 60, "timm/resnet18.tv_in1k")


@needs_ops
def test_frames_to_ids_and_scores_through_a_detector(mmmcia, trained, detector, scenes_root):
    from mmdet.apis import inference_detector, init_detector

    labels = scenes_root / "labels/test.json"
    scene = read_messytable(labels)[0]
    Path("frames.csv").write_text(
        "scene,camera,image\n" + "".join(f"{scene.name},{v.camera},{v.image}\n" for v in scene.views)
    )
    options = ("--model", trained("association"), "--detector", CONFIG, detector, "--min-score", 0.2)
    mmmcia(
        "associate",
        "frames.csv",
        *options,
        "--labels",
        labels,
        "--out",
        "ids.csv",
        "--scores",
        "s.json",
        "--report",
        "r.html",
    )
    assert json.loads(Path("s.json").read_text())["box recall"] > 20

    model = init_detector(str(CONFIG), str(detector), "random", "cpu")
    samples = {view.camera: inference_detector(model, str(view.image)) for view in scene.views}
    with Path("ids.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["camera"] == "2"]
    own = samples["2"].pred_instances
    np.testing.assert_allclose(
        [float(row["x1"]) for row in rows], own.bboxes[own.scores >= 0.2, 0], atol=0.01
    )
    assert rows and {row["class"] for row in rows} == {"object"}
    images = {view.camera: view.image for view in scene.views}
    ids = associate(load_model(trained("association")), images, samples, min_score=0.2).object_ids["2"]
    assert ids[ids >= 0].tolist() == [int(row["object_id"]) for row in rows]


@needs_ops
def test_a_published_checkpoint_detects_the_same(detector, scenes_root, tmp_path):
    # As MMDetection's publish_model.py saves one: not a zip file.
    published = {"state_dict": read_tensors(detector)["state_dict"], "meta": {"CLASSES": ("crate",)}}
    torch.save(published, tmp_path / "published.pth", _use_new_zipfile_serialization=False)
    scene = read_messytable(scenes_root / "labels/test.json")[0]
    first, second = (
        Detector(CONFIG, path, "cpu", 0.2).detect(scene).views[1]
        for path in (detector, tmp_path / "published.pth")
    )
    assert first.boxes.tolist() == second.boxes.tolist() and set(second.classes) == {"crate"}


@pytest.mark.parametrize(
    ("meta", "names"),
    [
        ({"dataset_meta": {"classes": ["a", "b"]}}, ("a", "b")),
        ({"dataset_meta": {"CLASSES": ("a", "b")}}, ("a", "b")),
        ({"CLASSES": ("a", "b")}, ("a", "b")),
        ({"CLASSES": "car"}, ("car",)),
        ({"dataset_meta": None, "CLASSES": None}, ()),
    ],
)
def test_class_names_of_each_version(tmp_path, meta, names):
    torch.save({"state_dict": {}, "meta": meta}, tmp_path / "d.pth", _use_new_zipfile_serialization=False)
    assert class_names(read_tensors(tmp_path / "d.pth")) == names


@needs_ops
def test_deepsort_tracks_with_our_encoder(detector, scenes_root):
    pytest.importorskip("motmetrics")
    from mmdet.registry import MODELS
    from mmdet.structures import DetDataSample, TrackDataSample
    from mmengine import Config, init_default_scope

    from mmmcia.utils.images import read_image

    init_default_scope("mmdet")
    options = {"model.tracker.reid.img_scale": (32, 32), "model.tracker.obj_score_thr": 0.2}
    config = Config.fromfile(ROOT / "examples/mmdet_tracker.py")
    config.merge_from_dict(options)
    model = MODELS.build(config.model)
    model.init_weights()
    model.detector.load_state_dict(read_tensors(detector)["state_dict"])
    model.eval()
    pixels = read_image(read_messytable(scenes_root / "labels/test.json")[0].views[1].image)[:208, :384, ::-1]
    tracks = []
    for frame in range(2):
        facts = dict(frame_id=frame, img_shape=(208, 384), ori_shape=(208, 384), scale_factor=(1.0, 1.0))
        video = TrackDataSample(video_data_samples=[DetDataSample(metainfo=facts)])
        inputs = torch.from_numpy(pixels.copy()).permute(2, 0, 1)[None]
        with torch.no_grad():
            tracks.append(
                model.test_step({"inputs": [inputs], "data_samples": [video]})[0][0].pred_track_instances
            )
    assert len(tracks[0]) and tracks[0].instances_id.tolist() == tracks[1].instances_id.tolist()
    assert next(iter(model.tracker.tracks.values())).embeds[-1].shape == (1, 2048)


@pytest.mark.skipif(COMPILED, reason="the ops are there")
def test_missing_ops_are_explained(mmmcia, scenes_root):
    pytest.importorskip("mmdet")
    error = mmmcia(
        "associate",
        scenes_root / "labels/test.json",
        "--detector",
        CONFIG,
        "d.pth",
        "--out",
        "o.csv",
        fails=True,
    )
    assert "compiled ops" in error and "micromamba create" in error


def test_a_detectors_checkpoint_gives_its_tensors_and_runs_nothing():
    from mmengine.logging import HistoryBuffer

    weights = torch.nn.BatchNorm1d(3).state_dict()
    torch.save(
        {"state_dict": weights, "message_hub": HistoryBuffer([1.0], [1]), "meta": {"x": Touches()}}, "d.pth"
    )
    torch.testing.assert_close(read_tensors("d.pth")["state_dict"], weights)
    assert not Path("ran").exists()
