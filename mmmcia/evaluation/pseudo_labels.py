"""Clustering as a metric: it labels the crops, and says how far the labels have settled."""

from typing import Any

import numpy as np

from mmmcia.evaluation.cgm import CGMMetric
from mmmcia.registry import METRICS
from mmmcia.retrieval.clustering import agreement, has_repeats, pseudo_labels, without_camera_look
from mmmcia.retrieval.cut import fit_cut
from mmmcia.retrieval.scores import Embedded
from mmmcia.structures import Crops


@METRICS.register_module()
class PseudoLabelMetric(CGMMetric):
    """Reads no identity. Its figures are ``identities``, and two shares in percent.

    ``linked`` is that of the crops whose identity is seen by several cameras, and ``stability`` the pair F1
    between these labels and the last.

    Args:
        threshold, k1, k2: see `pseudo_labels`.

    Attributes:
        state: the last ``labels``, and whether the data has ``repeats``.
    """

    headline = "linked"

    def __init__(self, threshold: float = 0.65, k1: int = 15, k2: int = 4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.settings = threshold, k1, k2
        self.state: dict[str, Any] = {}

    def score(self, results: list[Any]) -> dict[str, Any]:
        embeddings, images, _, cameras, *_ = map(np.array, zip(*results, strict=True))
        vectors = without_camera_look(embeddings, cameras)
        repeats = self.state["repeats"] if self.state else bool(has_repeats(vectors, cameras))
        labels = pseudo_labels(vectors, cameras, repeats, *self.settings)
        stability = (
            {"stability": 100 * agreement(labels, np.array(self.state["labels"]))} if self.state else {}
        )
        self.state = {"labels": labels.tolist(), "repeats": repeats}
        names = labels.astype(str)
        self.sides = [(Crops(images, names, cameras), Embedded(embeddings, names, cameras))]
        sightings = np.unique(np.column_stack([labels, np.unique(cameras, return_inverse=True)[1]]), axis=0)
        linked = np.bincount(sightings[:, 0])[labels] > 1
        return {"linked": 100 * float(linked.mean()), "identities": float(labels.max() + 1), **stability}

    def fit(self) -> dict[str, Any]:
        return {"cut": fit_cut(self.sides[0][1], trained_on=True)}
