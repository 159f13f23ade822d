"""Test-time augmentation for embeddings, on a pipeline's ``TestTimeAug``."""

from typing import Any

import torch
from mmengine.model import BaseTTAModel

from mmmcia.registry import MODELS


@MODELS.register_module()
class AverageEmbeddingTTA(BaseTTAModel):
    """The mean of the augmented copies' ``pred_feature``, and of their ``pred_score`` where they have one."""

    def merge_preds(self, data_samples_list: list[list[Any]]) -> list[Any]:
        merged = []
        for copies in data_samples_list:
            sample = copies[0].new()
            for name in {"pred_feature", "pred_score"} & set(sample.keys()):
                sample.set_data({name: torch.stack([copy.get(name) for copy in copies]).mean(0)})
            merged.append(sample)
        return merged
