"""Necks that act before a ViT's blocks as well as after them: the baseline, 3E and SIE."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmengine.model import BaseModule
from torch import nn

from mmmcia.registry import MODELS
from mmmcia.structures.sample import Place
from mmmcia.utils.errors import InputError

MESSYTABLE_CAMERAS = tuple("123456789")
TokenInputs = tuple[torch.Tensor | None, torch.Tensor | None]


def camera_table(*shape: int, std: float) -> nn.Parameter:
    """A table whose first dimension is the camera, from a normal distribution cut at ±2."""
    return nn.Parameter(nn.init.trunc_normal_(torch.empty(shape), std=std))


def with_mean_camera(table: torch.Tensor, camera: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The table and row numbers under which an unknown camera reads the mean of the known ones."""
    known = torch.arange(table.shape[0], device=table.device)
    unknown = (camera[:, None] != known).all(1)
    return torch.cat([table, table.mean(0, keepdim=True)]), camera.masked_fill(unknown, table.shape[0])


def tables_for(
    cameras: Sequence[str], known: Sequence[str], tables: Mapping[str, torch.Tensor]
) -> dict[str, torch.Tensor]:
    """A neck's weights for other ``cameras``: a ``known`` one keeps its own, and others take the mean."""
    names = list(map(str, known))
    rows = torch.tensor([names.index(name) if name in names else -1 for name in cameras], dtype=torch.int64)
    found = {name: with_mean_camera(table, rows) for name, table in tables.items() if name.endswith("table")}
    return {**tables, **{name: table[index] for name, (table, index) in found.items()}}


@MODELS.register_module()
class ClassTokenNeck(BaseModule):
    """The ViT baseline: the class token, followed by the distillation token if there is one.

    `Encoder` sends what `inputs` returns through the transformer and hands the outputs to `forward`.

    Args:
        weight: λ of Eq. 6, for subclasses that add tokens.
    """

    reads_boxes = False

    def __init__(self, weight: float = 0.1, init_cfg: Any = None) -> None:
        super().__init__(init_cfg)
        self.weight = weight

    def inputs(self, count: int, place: Place | None) -> TokenInputs:
        """Extra tokens, (count, k, C), and a shift of all tokens, (count, 1, C). Either may be None."""
        return None, None

    def forward(self, outputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor]:
        """Eq. 6: f = f_cls + λ · mean(extra tokens)."""
        if len(outputs) != 2 or outputs[1].ndim != 3:
            raise InputError(f"{type(self).__name__} works inside the ViT, so it needs mmmcia.Encoder")
        own, extra = outputs
        return (own[:, 0] + self.weight * extra.mean(1) if extra.shape[1] else own.flatten(1),)


@MODELS.register_module()
class SharedTokensNeck(ClassTokenNeck):
    """3E: three learned tokens in P3DE's place, the same for every crop."""

    def __init__(self, embed_dims: int, weight: float = 0.1, init_cfg: Any = None) -> None:
        super().__init__(weight, init_cfg)
        self.tokens = camera_table(1, 3, embed_dims, std=1)

    def inputs(self, count: int, place: Place | None) -> TokenInputs:
        return self.tokens.expand(count, -1, -1), None


@MODELS.register_module()
class SideInformationNeck(ClassTokenNeck):
    """SIE (He et al., 2021): one learned vector a camera, times ``scale``, added to every token."""

    def __init__(
        self, embed_dims: int, cameras: Sequence[str] | None = None, scale: float = 3, init_cfg: Any = None
    ) -> None:
        super().__init__(init_cfg=init_cfg)
        self.cameras = tuple(map(str, cameras or MESSYTABLE_CAMERAS))
        self.scale = scale
        self.table = camera_table(len(self.cameras), 1, embed_dims, std=0.02)

    def inputs(self, count: int, place: Place | None) -> TokenInputs:
        assert place is not None
        table, camera = with_mean_camera(self.table, place.camera)
        return None, self.scale * table.index_select(0, camera)
