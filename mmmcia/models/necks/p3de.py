"""Pseudo 3D position embeddings (Seo et al., 2023, section 3.2)."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from mmmcia.models.necks.tokens import (
    MESSYTABLE_CAMERAS,
    ClassTokenNeck,
    TokenInputs,
    camera_table,
    with_mean_camera,
)
from mmmcia.registry import MODELS
from mmmcia.structures.sample import Place


@MODELS.register_module()
class P3DENeck(ClassTokenNeck):
    """Three tokens, looked up by camera and box centre, that pass through the whole transformer.

    A camera outside ``cameras`` takes the mean of the known cameras' tokens. A box in an image of
    another size takes the cell at the same relative position.

    Args:
        cameras: names, in table order. The runner fills None from the training data; built
            without it, None is MessyTable's "1" to "9".
        image_size: the width and height that the grid divides.
        grid_ratio: G of Eq. 4.
        weight: λ of Eq. 6. With 0 the tokens act through attention alone.
    """

    reads_boxes = True

    def __init__(
        self,
        embed_dims: int = 192,
        cameras: Sequence[str] | None = None,
        image_size: tuple[int, int] = (1920, 1080),
        grid_ratio: float = 1 / 60,
        weight: float = 0.1,
        init_cfg: Any = None,
    ) -> None:
        super().__init__(weight, init_cfg)
        self.cameras = tuple(map(str, cameras or MESSYTABLE_CAMERAS))
        self.image_size = tuple(image_size)
        self.cell = round(1 / grid_ratio, 3)  # dividing by 60 is exact on a cell's edge; times 1/60 is not
        columns, rows = (math.ceil(side / self.cell) for side in image_size)
        self.x_table = camera_table(len(self.cameras), columns, embed_dims, std=1)  # Eq. 3
        self.y_table = camera_table(len(self.cameras), rows, embed_dims, std=1)
        self.z_table = camera_table(len(self.cameras), 1, embed_dims, std=1)

    def inputs(self, count: int, place: Place | None) -> TokenInputs:
        """Eq. 5."""
        assert place is not None
        centre = (place.box[:, :2] + place.box[:, 2:]) / 2
        x, y = (
            (centre[:, axis] * side / (place.image_size[:, axis] * self.cell)).floor().long()
            for axis, side in enumerate(self.image_size)
        )
        tokens = []
        for table, cell in ((self.x_table, x), (self.y_table, y), (self.z_table, torch.zeros_like(x))):
            rows, camera = with_mean_camera(table, place.camera)
            row = camera * table.shape[1] + cell.clamp(0, table.shape[1] - 1)
            tokens.append(rows.flatten(0, 1).index_select(0, row))
        return torch.stack(tokens, 1), None
