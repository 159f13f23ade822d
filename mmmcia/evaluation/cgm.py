"""The metric of re-identification."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmmcia.datasets.readers.track_lists import TrackList
from mmmcia.evaluation.base import ReportingMetric, embeddings_of
from mmmcia.registry import METRICS
from mmmcia.retrieval.cut import fit_cut
from mmmcia.retrieval.scores import Embedded, score_draws, score_leave_one_out, score_retrieval
from mmmcia.structures import Crops, Scene
from mmmcia.structures.sample import as_text, field, required
from mmmcia.utils.errors import InputError


@METRICS.register_module()
class CGMMetric(ReportingMetric):
    """mCGM, mAP, CMC and mINP.

    An ordinary sample gives its identity as ``gt_label``, and may have a ``camera`` and ``is_query``.
    Where no crop is a query, or all are and nothing else is the gallery, every crop queries all the others.

    Args:
        metric: ``cosine`` or ``euclidean``.
        rerank: k-reciprocal re-ranking, with its ``k1`` and ``k2``; by default they suit the data.
        expand: query expansion.
        draws: VehicleID's protocol: so many seeded galleries of one crop an identity.
        tracks: VeRi-776's image-to-track protocol: the path of a list such as its ``test_track.txt``.

    Attributes:
        gallery: crops with their (n, D) embeddings, which all samples query. `FeatureHook` sets it to a
            retriever's prototypes.
    """

    headline = "mAP"

    def __init__(
        self,
        metric: str = "cosine",
        rerank: bool = False,
        expand: bool = False,
        draws: int = 0,
        k1: int | None = None,
        k2: int | None = None,
        tracks: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.options: dict[str, Any] = dict(metric=metric, rerank=rerank, expand=expand, k1=k1, k2=k2)
        self.draws = draws
        self.tracks = TrackList(tracks) if tracks else None
        self.sides: list[tuple[Crops, Embedded]] = []  # the queries, if there are any, and the gallery
        self.gallery: tuple[Crops, np.ndarray] | None = None

    def check(self, sample: Any, info: Mapping[str, Any]) -> None:
        if isinstance(sample.get("scene"), Scene):
            raise InputError("CGMMetric scores crops; for scenes, use mmmcia.IPAAMetric")
        for name in ("identity", "camera", "is_query") if "crops" not in sample else ():
            if name == "identity" or field(info, name) is not None:  # or the protocol would change in silence
                required(sample, name, "CGMMetric")

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        """One result for each crop, since MMEngine counts them off against the data set's length."""
        for sample in data_samples:
            embeddings, device = embeddings_of(sample), sample["pred_feature"].device
            self.options["device"] = str(device) if device.type == "cuda" else "cpu"
            if crops := sample.get("crops"):
                columns = crops.images, crops.identities, crops.cameras, sample["is_query"]
                self.results += zip(embeddings, *(column.tolist() for column in columns), strict=True)
            else:
                self.results.append((embeddings[0], *described(sample), bool(field(sample, "is_query"))))

    def score(self, results: list[Any]) -> dict[str, Any]:
        embeddings, *columns, is_query = map(np.array, zip(*results, strict=True))
        crops = Crops(*columns)
        if is_query.any() and not is_query.all():
            parts = [(crops.select(rows), embeddings[rows]) for rows in (is_query, ~is_query)]
        elif self.gallery is not None and set(self.gallery[0].images) != set(crops.images):
            parts = [(crops, embeddings), _labelled(self.gallery, crops)]
        else:
            parts = [(crops, embeddings)]
        self.sides = [(c, Embedded(vectors, c.identities, c.cameras)) for c, vectors in parts]
        sides = [side for _, side in self.sides]
        if self.draws and len(sides) > 1:
            raise InputError("draws makes its own galleries, and this data set has queries and a gallery")
        if self.tracks and len(sides) == 1:
            raise InputError("tracks groups a gallery's images, and this data set has no queries and gallery")
        if self.draws:
            return score_draws(sides[0], draws=self.draws, **self.options)
        if len(sides) == 1:
            return score_leave_one_out(*sides, **self.options)
        tracks = self.tracks.tracks_of(self.sides[1][0].images.tolist()) if self.tracks else None
        return score_retrieval(*sides, tracks=tracks, **self.options)

    def fit(self) -> dict[str, Any]:
        crops = sum((crops for crops, _ in self.sides[1:]), self.sides[0][0])
        embeddings = np.concatenate([side.embeddings for _, side in self.sides])
        return {"cut": fit_cut(Embedded(embeddings, crops.identities, crops.cameras))}


def described(sample: Mapping[str, Any]) -> tuple[str, str, str]:
    """The image, identity and camera of an ordinary sample, or of a data set's item."""
    return sample.get("img_path", ""), as_text(field(sample, "identity")), as_text(field(sample, "camera"))


def _labelled(gallery: tuple[Crops, np.ndarray], queries: Crops) -> tuple[Crops, np.ndarray]:
    """Unlabelled prototypes are named by the queries, whose labels then list their rows, as InShop's do."""
    crops, embeddings = gallery
    if (crops.identities != "").any():
        return gallery
    identities = np.full(len(crops), "", object)
    for rows in set(queries.identities.tolist()):
        identities[list(map(int, rows.split(",")))] = rows
    return Crops(crops.images, identities.astype(str), crops.cameras), embeddings
