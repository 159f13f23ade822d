"""What all pictures share: a font, colours, scaled images and grids."""

import colorsys
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageDraw, ImageFont, ImageOps

from mmmcia.utils.files import PathLike
from mmmcia.utils.images import image_size, read_image

Colour = tuple[int, int, int]
PAPER: Colour = (24, 26, 30)
INK: Colour = (240, 240, 240)
NEUTRAL: Colour = (170, 175, 185)
RIGHT: Colour = (60, 200, 120)
WRONG: Colour = (255, 45, 45)
GAP = 6
LINE = 22  # the height of a line of text

_FONT = Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf"


@cache
def font(size: int = 15) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(_FONT, size)


@cache
def _glyphs() -> frozenset[int]:
    return frozenset(FT2Font(str(_FONT)).get_charmap())


def legible(text: str, limit: int = 200) -> str:
    """One line of at most ``limit`` characters, shortened in the middle.

    Characters that the font lacks become escapes, since empty boxes would make all such names look alike.
    """
    text = "".join(c if ord(c) in _glyphs() and c.isprintable() else ascii(c)[1:-1] for c in text)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[len(text) - (limit - 1) // 2 :]}"


def write_line(image: Image.Image, top: int, text: str, colour: Colour = INK, left: int = 3) -> None:
    """Write one line, shortened to fit the image's width."""
    line = legible(text)
    for limit in range(len(line) - 1, 0, -1):
        if font().getlength(line) <= image.width - left:
            break
        line = legible(text, limit)
    ImageDraw.Draw(image).text((left, top + LINE // 2), line, colour, font(), anchor="lm")


def object_colour(number: int) -> Colour:
    """A light colour far from those of the neighbouring numbers, and never red, which marks mistakes."""
    hue = 0.08 + 0.78 * (number * 0.618034 % 1)
    lightness = (0.62, 0.78, 0.5)[number % 3]
    if hue > 0.57:  # blues and violets are too dark to write on in black
        lightness = 0.4 + 0.55 * lightness
    red, green, blue = colorsys.hls_to_rgb(hue, lightness, 0.95)
    return round(255 * red), round(255 * green), round(255 * blue)


def css_colour(number: int) -> str:
    """`object_colour` for a page."""
    return "#{:02x}{:02x}{:02x}".format(*object_colour(number))


def fitted_size(size: tuple[int, int], side: int) -> tuple[int, int]:
    """The width and height scaled so that the longer is ``side``."""
    return max(1, round(size[0] * side / max(size))), max(1, round(size[1] * side / max(size)))


def load_fitted(
    image: PathLike | np.ndarray, side: int, enlarge: bool = True
) -> tuple[Image.Image, tuple[int, int]]:
    """The image with its longer side scaled to ``side``, and its original width and height."""
    if isinstance(image, np.ndarray):
        pixels = read_image(image)
        size = pixels.shape[1], pixels.shape[0]
    else:
        size = image_size(image)
        pixels = read_image(image, max(r for r in (1, 2, 4, 8) if r == 1 or r * side <= max(size)))
    fitted = fitted_size(size, side if enlarge else min(side, max(size)))
    return Image.fromarray(pixels).resize(fitted, Image.Resampling.BILINEAR), size


def captioned(image: Image.Image, lines: Sequence[str], colour: Colour = INK) -> Image.Image:
    """The image with lines of text under it."""
    card = ImageOps.expand(image, (0, 0, 0, LINE * len(lines)), PAPER)
    for row, line in enumerate(lines):
        write_line(card, image.height + row * LINE, line, colour)
    return card


def grid(cells: Sequence[Image.Image], columns: int, least_width: int = 0) -> Image.Image:
    """Cells of any size in rows, each row as high as its highest cell."""
    width = max((cell.width for cell in cells), default=0) + GAP
    rows = [cells[row * columns : (row + 1) * columns] for row in range(math.ceil(len(cells) / columns))]
    tops = np.cumsum([GAP, *(max(cell.height for cell in row) + GAP for row in rows)]).tolist()
    sheet = Image.new("RGB", (max(least_width, GAP + width * min(columns, len(cells))), tops[-1]), PAPER)
    for top, row in zip(tops, rows, strict=False):
        for column, cell in enumerate(row):
            sheet.paste(cell, (GAP + column * width, top))
    return sheet
