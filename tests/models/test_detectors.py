"""Detectors of the transformers library, and the metric that MMDetection's trackers can use."""

import numpy as np
import pytest
import torch

from mmmcia.evaluation.tracking import TrackingMetric
from mmmcia.models.detectors.hugging_face import TransformersDetector
from mmmcia.registry import METRICS
from mmmcia.utils.errors import InputError

transformers = pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A tiny DETR with random weights and batch norms."""
    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1] * 4, out_features=["stage4"]
    )
    sizes = dict(
        d_model=32, encoder_layers=1, decoder_layers=1, encoder_ffn_dim=32, decoder_ffn_dim=32, num_queries=6
    )
    config = transformers.DetrConfig(
        backbone_config=backbone, id2label={0: "cat", 1: "dog"}, init_std=0.3, **sizes
    )
    model, path = transformers.DetrForObjectDetection(config), tmp_path_factory.mktemp("detr")
    for name, values in model.named_buffers():
        values.uniform_(*((0.5, 1.5) if name.endswith(("weight", "var")) else (-0.3, 0.3)))
    model.save_pretrained(path)
    transformers.DetrImageProcessor(size={"shortest_edge": 96, "longest_edge": 200}).save_pretrained(path)
    return path


@pytest.mark.parametrize(("precision", "pixels"), [("fp32", 0.01), ("bf16", 6)])
def test_boxes_are_the_library_s_own_with_inclusive_corners(folder, precision, pixels):
    images = [
        np.random.default_rng(0).integers(0, 255, (*size, 3), np.uint8) for size in ((120, 160), (90, 60))
    ]
    detector = TransformersDetector(folder, min_score=0, device="cpu", precision=precision)
    processor, model = (
        kind.from_pretrained(folder)
        for kind in (transformers.AutoImageProcessor, transformers.AutoModelForObjectDetection)
    )
    assert detector.classes == ("cat", "dog")
    for image, found in zip(images, detector(images), strict=True):
        with torch.no_grad():
            outputs = model.eval()(**processor(images=image, return_tensors="pt"))
        (expected,) = processor.post_process_object_detection(outputs, 0, [image.shape[:2]])
        assert found.boxes[:, :2] == pytest.approx(expected["boxes"][:, :2].numpy(), abs=pixels)
        assert found.boxes[:, 2:] == pytest.approx(
            np.maximum(expected["boxes"][:, 2:].numpy() - 1, found.boxes[:, :2]), abs=pixels
        )
        assert found.scores == pytest.approx(expected["scores"].numpy(), abs=pixels / 50)


def test_a_folder_without_a_detector_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot be loaded as a transformers detection model"):
        TransformersDetector(tmp_path)


def test_the_registered_metric_scores_all_cameras_as_one():
    pytest.importorskip("trackeval")
    metric, box = METRICS.build({"type": "TrackingMetric"}), torch.tensor([[0.0, 0, 10, 10]])
    assert isinstance(metric, TrackingMetric)
    for frame, camera, track in ((1, "a", 4), (0, "b", 5), (0, "a", 4), (2, "a", 4)):
        sides = {"gt_instances": 9, "pred_track_instances": track}
        sample = {name: {"bboxes": box, "instances_id": torch.tensor([own])} for name, own in sides.items()}
        metric.process(None, [sample | {"camera": camera, "frame_id": frame}])
    scores = metric.evaluate(4)
    assert (scores["IDF1"], scores["id switches"]) == (75, 1)


def test_loading_prints_nothing_into_a_pipe_and_leaves_the_library_s_bars_on(folder, capfd):
    TransformersDetector(folder)
    assert capfd.readouterr() == ("", "")
    assert transformers.logging.is_progress_bar_enabled()
