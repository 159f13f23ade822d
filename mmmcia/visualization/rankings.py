"""Pictures of ranked lists and of sample crops."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image, ImageDraw

from mmmcia.structures import Crops
from mmmcia.utils.blocks import evenly_spaced
from mmmcia.visualization.drawing import (
    INK,
    NEUTRAL,
    PAPER,
    RIGHT,
    WRONG,
    Colour,
    captioned,
    grid,
    load_fitted,
)

_SIDE = 136
_FRAME = 4
_COLUMNS = 11  # a query and ten results
_STYLES = {True: ("✓ ", RIGHT), False: ("✗ ", WRONG), None: ("", INK)}


@dataclass(frozen=True)
class Result:
    """One entry of a ranked list."""

    rank: int  # from 1
    index: int  # into the gallery
    score: float
    right: bool | None  # None where an identity is unknown
    accepted: bool  # False under the cut


@dataclass(frozen=True, eq=False)
class Ranking:
    """The best k gallery crops for each of Q queries, best first."""

    query: Crops
    gallery: Crops
    indices: np.ndarray  # (Q, k) int, into the gallery; −1 for none
    scores: np.ndarray  # (Q, k) float, higher for more alike
    matched: np.ndarray | None = None  # (Q, k) bool, whether the identities agree
    cut: float | None = None  # the score under which a result is no match
    measure: str = "the cosine similarity, from −1 to 1"  # what a score is

    def __post_init__(self) -> None:
        shapes = {array.shape for array in (self.indices, self.scores, self.matched) if array is not None}
        if len(shapes) > 1 or self.indices.ndim != 2 or len(self.indices) != len(self.query):
            raise ValueError(
                f"{len(self.query)} queries need arrays of one shape (Q, k), not {sorted(shapes)}"
            )

    @cached_property
    def accepted(self) -> np.ndarray:
        """(Q, k) bool, whether there is a result that reaches the cut."""
        return (self.indices >= 0) & (self.cut is None or self.scores >= self.cut)

    def results(self, row: int) -> list[Result]:
        """One query's list, which may be empty."""
        results: list[Result] = []
        for column, index in enumerate(self.indices[row].tolist()):
            if index >= 0:
                known = self.query.identities[row] and self.gallery.identities[index]
                right = bool(self.matched[row, column]) if known and self.matched is not None else None
                score, accepted = float(self.scores[row, column]), bool(self.accepted[row, column])
                results.append(Result(len(results) + 1, index, score, right, accepted))
        return results


def draw_ranking(ranking: Ranking, row: int) -> np.ndarray:
    """One query and its list as uint8 RGB (H, W, 3): right results ticked in green, wrong crossed in red."""
    cards = [_card(ranking.query, row, "query", INK)]
    for result in ranking.results(row):
        sign, colour = _STYLES[result.right]
        cards.append(
            _card(ranking.gallery, result.index, f"{sign}#{result.rank}  {result.score:.3f}", colour)
        )
    if len(cards) == 1:
        cards.append(_notice("no match"))
    return np.array(grid(cards, _COLUMNS))


def draw_crops(crops: Crops, limit: int = 24) -> np.ndarray:
    """A contact sheet of at most ``limit`` crops, taken evenly from first to last, as uint8 RGB (H, W, 3)."""
    rows = evenly_spaced(len(crops), limit)
    cards = [_card(crops, row, f"{row + 1:,} of {len(crops):,}", NEUTRAL) for row in rows]
    return np.array(grid(cards or [_notice("no crops")], 8))


def _describe(crops: Crops, row: int) -> list[str]:
    """A line each for a crop's identity and camera, where known."""
    values = {"id": crops.identities[row], "camera": crops.cameras[row]}
    return [f"{name} {value}" for name, value in values.items() if value]


def _card(crops: Crops, row: int, heading: str, colour: Colour) -> Image.Image:
    square = Image.new("RGB", (_SIDE, _SIDE), PAPER)
    image, _ = load_fitted(crops.images[row], _SIDE - 2 * _FRAME)
    square.paste(image, ((_SIDE - image.width) // 2, (_SIDE - image.height) // 2))
    ImageDraw.Draw(square).rectangle((0, 0, _SIDE - 1, _SIDE - 1), outline=colour, width=_FRAME)
    return captioned(captioned(square, [heading], colour), _describe(crops, row), NEUTRAL)


def _notice(text: str) -> Image.Image:
    return captioned(Image.new("RGB", (_SIDE, _SIDE // 2), PAPER), [text])
