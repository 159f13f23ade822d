"""The metric of tracking."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric

from mmmcia.registry import METRICS
from mmmcia.tracking.scores import LabelledImage, tracking_scores


@METRICS.register_module()
class TrackingMetric(BaseMetric):
    """IDF1, HOTA and MOTA in percent, over all cameras at once.

    A sample is one frame, as MMDetection's trackers give it: ``gt_instances`` and ``pred_track_instances``,
    each with ``bboxes`` and ``instances_id``, and ``frame_id``. Its camera is ``camera``, or else
    ``video_id``. A ``TrackDataSample`` counts as its frames.
    """

    default_prefix = ""

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            for frame in sample.get("video_data_samples", [sample]):
                frame = frame if isinstance(frame, dict) else frame.to_dict()
                camera = str(frame.get("camera", frame.get("video_id", "")))
                arrays = *_boxes(frame["gt_instances"]), *_boxes(frame["pred_track_instances"])
                self.results.append((camera, int(frame["frame_id"]), *arrays))

    def compute_metrics(self, results: list[Any]) -> dict[str, Any]:
        ordered = sorted(results, key=lambda result: result[:2])
        return tracking_scores(LabelledImage(*arrays) for _, _, *arrays in ordered)


def _boxes(instances: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    ids = instances["instances_id" if "instances_id" in instances else "instances_ids"]  # labels: plural
    boxes, ids = (np.asarray(own.cpu() if hasattr(own, "cpu") else own) for own in (instances["bboxes"], ids))
    return boxes.reshape(-1, 4) - (0, 0, 1, 1), ids  # MMDetection's far edges are exclusive
