"""The metric of re-identification."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import numpy as np

from mmmcia.evaluation.base import ReportingMetric
from mmmcia.registry import METRICS
from mmmcia.retrieval.cut import fit_cut
from mmmcia.retrieval.scores import Embedded, score_draws, score_leave_one_out, score_retrieval
from mmmcia.structures import Crops


@METRICS.register_module()
class CGMMetric(ReportingMetric):
    """mCGM, mAP, CMC and mINP.

    Where the data set has no queries of its own, every crop queries all the others. mmpretrain's
    samples are scored that way, with ``gt_label`` as the identity.

    Args:
        metric: ``cosine`` or ``euclidean``.
        rerank: k-reciprocal re-ranking.
        expand: query expansion.
        draws: VehicleID's protocol: so many seeded galleries of one crop an identity.
    """

    def __init__(
        self,
        metric: str = "cosine",
        rerank: bool = False,
        expand: bool = False,
        draws: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.options: dict[str, Any] = {"metric": metric, "rerank": rerank, "expand": expand}
        self.draws = draws
        self.sides: list[tuple[Crops, Embedded]] = []  # the queries, if there are any, and the gallery

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            features = sample["pred_feature"]
            self.options["device"] = str(features.device) if features.is_cuda else "cpu"
            if "crops" in sample:
                columns = *astuple(sample["crops"]), sample["is_query"]
            else:
                columns = [sample.get("img_path", "")], [str(int(sample["gt_label"]))], [""], [False]
            self.results.append((features.cpu().numpy(), *columns))

    def score(self, results: list[Any]) -> dict[str, Any]:
        embeddings, *columns, is_query = map(np.concatenate, zip(*results, strict=True))
        crops, queries = Crops(*columns), int(is_query.sum())

        def side(rows: slice) -> tuple[Crops, Embedded]:
            return crops.select(rows), Embedded(embeddings[rows], crops.identities[rows], crops.cameras[rows])

        if self.fitting:
            self.fitted["cut"] = fit_cut(side(slice(None))[1])
        self.sides = [side(slice(queries))] if queries else []
        self.sides.append(side(slice(queries, None)))
        if queries:
            return score_retrieval(self.sides[0][1], self.sides[1][1], **self.options)
        if self.draws:
            return score_draws(self.sides[0][1], draws=self.draws, **self.options)
        return score_leave_one_out(self.sides[0][1], **self.options)
