"""The crops that ``mmmcia adapt`` learns from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmmcia.datasets.base import PatchDataset
from mmmcia.datasets.crops import CropDataset
from mmmcia.registry import DATASETS
from mmmcia.structures import Crops
from mmmcia.utils.files import read_arrays


@DATASETS.register_module()
class UnlabelledCrops(CropDataset):
    """An ``.npz`` with each crop's ``image``, ``camera``, ``track``, ``occasion`` and ``held_out``.

    Two identities that appear on one occasion are different objects. For tracks it is one camera's
    moment. Without tracks it is the camera, whose crops are clustered together, and the splits are the same.

    Args:
        split: ``train`` or ``val``.
    """

    def __init__(
        self,
        data_root: str,
        split: str,
        patch: dict[str, Any] | None = None,
        augment: Sequence[dict[str, Any]] = (),
        on_device: str = "nothing",
    ) -> None:
        PatchDataset.__init__(self, patch, augment, None, on_device)
        arrays = read_arrays(data_root, ("image", "camera", "track", "occasion", "held_out"))
        rows = (arrays["held_out"] == (split == "val")) | ~arrays["held_out"].any()
        self.source, self.occasions = f"{data_root} ({split})", arrays["occasion"][rows]
        self._hold(
            Crops(*(arrays[name][rows] for name in ("image", "track", "camera"))), np.zeros(rows.sum(), bool)
        )

    def check_labels(self, scored: bool) -> None:
        """It has none of the user's."""
