"""What every report shares: one self-contained HTML file, with its figures, provenance and pictures."""

import base64
import io
import math
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from mmmcia.utils.blocks import blocks
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, atomic_write, relative_path
from mmmcia.version import __version__
from mmmcia.visualization.drawing import load_fitted

PIXEL_BUDGET = 200_000_000  # for the squares that hold a page's pictures: about 55 MB of the file
SHARP_PICTURES = 100  # the first ones, which show the worst results, keep their full size
_SMALLEST_SIDE = 48
_PICTURES_AT_ONCE = 256


def write_page(
    path: PathLike,
    template: str,
    scores: Mapping[str, Any] | None = None,
    provenance: Mapping[str, Any] | None = None,
    **values: Any,
) -> None:
    """Render a template that extends ``page.html``. Iterators among ``values`` are streamed to the file.

    Args:
        scores: For the top of the page. A float is in percent, an integer is a count, None is undefined,
            and text joins the provenance. Breakdowns are left out.
        provenance: The input, model and options of the run, by name.
    """
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["data_url"] = data_url
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    scores = scores or {}
    notes = {name: value for name, value in scores.items() if isinstance(value, str)}
    parts = templates.get_template(template).generate(
        figures=_figures(scores), provenance={**(provenance or {}), **notes, "mmmcia": __version__}, **values
    )
    with atomic_write(path) as file:
        # A file's name need not be valid Unicode.
        file.writelines(part.encode(errors="backslashreplace") for part in parts)


def data_url(image: Image.Image) -> str:
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=75, optimize=True)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


class Pictures:
    """The images of one page, each stored once, in the form that ``pictures.js`` reads.

    They are at most ``side`` pixels long, and shrink to fit `PIXEL_BUDGET` when there are many. The page
    shows the original file in place of a shrunken picture wherever it can still reach it.
    """

    def __init__(self, page: PathLike, side: int) -> None:
        self._folder, self._side = Path(page).parent, side
        self._numbers: dict[str | int, int] = {}
        self._images: list[PathLike | np.ndarray] = []

    def add(self, image: PathLike | np.ndarray) -> int:
        """The number by which the page finds this image."""
        key = id(image) if isinstance(image, np.ndarray) else str(image)
        if self._numbers.setdefault(key, len(self._images)) == len(self._images):
            self._images.append(image)
        return self._numbers[key]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with ThreadPoolExecutor(4) as pool:
            for block in blocks(len(self._images), _PICTURES_AT_ONCE):
                yield from pool.map(self._picture, range(len(self._images))[block])

    def _picture(self, number: int) -> dict[str, Any]:
        """Its ``file`` name and, unless it is gone, its ``size``, scaled ``data`` and maybe a ``link``."""
        image, file, link = self._images[number], "", ""
        if not isinstance(image, np.ndarray):
            file = link = str(image)
            if Path(image).is_absolute():
                file, link = relative_path(image, self._root), relative_path(image, self._folder)
        share = max(_SMALLEST_SIDE, math.isqrt(PIXEL_BUDGET // len(self._images)))
        side = self._side if number < SHARP_PICTURES else min(self._side, share)
        try:
            scaled, size = load_fitted(image, side, enlarge=False)
        except (InputError, OSError):
            return {"file": file}
        shrunken = side < min(self._side, max(size))
        return {"file": file, "size": size, "data": data_url(scaled), "link": link if shrunken else ""}

    @cached_property
    def _root(self) -> Path:
        """Where the names start: the page's folder if it holds all images, else just above their own."""
        files = (Path(image) for image in self._images if not isinstance(image, np.ndarray))
        folders = [folder.resolve() for folder in {file.parent for file in files if file.is_absolute()}]
        try:
            common = Path(os.path.commonpath(folders))
        except ValueError:  # on several Windows drives
            return self._folder
        return self._folder if common.is_relative_to(self._folder.resolve()) else common.parent


def _figures(scores: Mapping[str, Any]) -> dict[str, str]:
    figures = {}
    for name, value in scores.items():
        if isinstance(value, Real):
            figures[name] = f"{value:,}" if isinstance(value, Integral) else f"{value:.1f}%"
        elif value is None:
            figures[name] = "–"
    return {name.replace("_", " "): text for name, text in figures.items()}
