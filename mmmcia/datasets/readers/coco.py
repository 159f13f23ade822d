"""COCO annotations, as CVAT and Roboflow export them too, and detectors' results as a table's columns."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mmmcia.datasets.readers.columns import SIZE_COLUMNS
from mmmcia.datasets.readers.delimited import Cells, as_cell, number_cells
from mmmcia.datasets.readers.paths import locate_image
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, read_json

_Name = int | float | str | None


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str
    scene: _Name = None
    camera: _Name = None
    split: str | None = None
    width: float | None = None
    height: float | None = None


class _Box(msgspec.Struct, gc=False):
    image_id: int | str
    bbox: tuple[float, float, float, float]
    id: _Name = None
    category_id: int | str | None = None
    identity: _Name = None
    track_id: _Name = None
    score: float | None = None
    attributes: Any = None  # CVAT's

    def field(self, name: str) -> Any:
        value = getattr(self, name, None)
        return self.attributes.get(name) if value is None and isinstance(self.attributes, dict) else value


class _Category(msgspec.Struct):
    id: int | str
    name: int | str


class _Coco(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Box] = []
    categories: list[_Category] = []


def coco_files(folder: Path) -> list[Path]:
    """The files of a whole export: Roboflow has one in each split's folder, and CVAT in ``annotations``."""
    patterns = ("_annotations.coco.json", "*/_annotations.coco.json", "annotations/[!.]*.json")
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in patterns)), [])


def read_coco(files: Sequence[Path], images: PathLike | None = None) -> tuple[Cells, Path]:
    """A row for each box in the files' order, then one for each image without; and the images' folder.

    ``images`` is that folder, or the COCO file that goes with a detector's results. Images alone give no
    box columns.
    """
    listing = images if images is not None and not Path(images).is_dir() else None
    contents = [_read(file, listing) for file in files]
    if listing or images is None:
        roots = [
            _image_folder(Path(listing or f), coco) for f, (coco, _) in zip(files, contents, strict=True)
        ]
    else:
        roots = [Path(images).absolute()] * len(files)
    folder = Path(os.path.commonpath(roots))
    rows: list[tuple[str, _Image, _Box | None, str]] = []  # place, image, box, class
    homes: dict[str, Path] = {}
    for file, root, (coco, label) in zip(files, roots, contents, strict=True):
        for image in coco.images:
            image.file_name = "/".join([*root.relative_to(folder).parts, image.file_name])
            if homes.setdefault(image.file_name, file) != file:
                raise InputError(
                    f"{homes[image.file_name]} and {file} both label {image.file_name}; give one"
                )
        prefix = f"{file.parent.name}/{file.name}, " * (len(files) > 1)
        rows += [(prefix + place, *rest) for place, *rest in _rows(coco, label, file, listing)]  # type: ignore[misc]
    if not rows:
        raise InputError(f"{listing or files[0]}: lists no images")
    places, owners, boxes, classes = zip(*rows, strict=True)

    def of_boxes(name: str) -> list[str]:
        return [as_cell(box and box.field(name)) for box in boxes]

    def of_images(name: str) -> list[str]:
        return [as_cell(getattr(image, name)) for image in owners]

    columns = {name: cells for name in ("scene", "camera") if any(cells := of_images(name))}
    columns["image"] = of_images("file_name")
    if any(boxes) or listing:
        numbers = [_upright(box, f"{files[0]}, {place}") for place, _, box, _ in rows]
        columns |= dict(zip(SIZE_COLUMNS, map(number_cells, np.transpose(numbers)), strict=True))
    optional = {
        "identity": of_boxes("identity"),
        "track_id": of_boxes("track_id"),
        "class": list(classes),
        "score": of_boxes("score"),
        "split": of_images("split"),
        "annotation_id": of_boxes("id"),
    }
    sizes = np.array([(image.width or np.nan, image.height or np.nan) for image in owners])
    return Cells.of(columns, optional, places)._replace(sizes=sizes), folder


def _read(path: Path, listing: PathLike | None) -> tuple[_Coco, str]:
    """The content, with a detector's results in the place of the annotations, and what those are called."""
    content = read_json(path, _Coco | list[_Box])
    if isinstance(content, _Coco):
        if listing is not None:
            raise InputError(f"{path}: this file lists its own images; only a result file needs {listing}")
        return content, "annotations"
    if listing is None:
        raise InputError(f"{path}: a detector's result file needs the COCO file that lists its images")
    return msgspec.structs.replace(read_json(listing, _Coco), annotations=content), "results"


def _rows(
    coco: _Coco, label: str, path: Path, listing: PathLike | None
) -> list[tuple[str, _Image, _Box | None, str]]:
    by_id: dict[str, _Image] = {}
    for index, image in enumerate(coco.images):
        if by_id.setdefault(str(image.id), image) is not image:
            raise InputError(f"{listing or path}, images[{index}]: another image has the id {image.id!r}")
    names = {str(category.id): str(category.name) for category in coco.categories}
    rows: list[tuple[str, _Image, _Box | None, str]] = []
    for index, box in enumerate(coco.annotations):
        if (owner := by_id.get(str(box.image_id))) is None:
            raise InputError(
                f"{path}, {label}[{index}]: {listing or 'it'} has no image with id {box.image_id!r}"
            )
        rows.append(
            (f"{label}[{index}]", owner, box, names.get(str(box.category_id), as_cell(box.category_id)))
        )
    used = {str(box.image_id) for box in coco.annotations}
    return rows + [(f"images[{n}]", i, None, "") for n, i in enumerate(coco.images) if str(i.id) not in used]


def _image_folder(path: Path, coco: _Coco) -> Path:
    """The file's own folder, or the first of the usual others that has its first image."""
    here = path.absolute().parent
    subset = path.stem.removeprefix("instances_")
    above = Path(os.path.normpath(here)).parent
    usual = (here, here / "images", above / "images" / subset, above / "images", above / subset, above)
    first = coco.images[0].file_name if coco.images else ""
    return next((folder for folder in usual if Path(locate_image(first, str(folder))).is_file()), here)


def _upright(box: _Box | None, place: str) -> tuple[float, float, float, float]:
    """CVAT keeps a turned box as it was before, with degrees about its centre. This is the box around it."""
    if box is None:
        return (math.nan,) * 4
    if not (degrees := box.field("rotation")):
        return box.bbox
    try:
        cos, sin = (abs(function(math.radians(float(degrees)))) for function in (math.cos, math.sin))
    except (TypeError, ValueError) as error:
        raise InputError(f"{place}: rotation is {degrees!r}, not a number of degrees") from error
    left, top, width, height = box.bbox
    across, down = width * cos + height * sin, width * sin + height * cos
    return left + (width - across) / 2, top + (height - down) / 2, across, down
