"""COCO annotations and MMDetection's result files, as the columns of a table."""

from typing import NamedTuple

import msgspec

from mmmcia.datasets.readers.delimited import as_cell
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, read_json

BOX_COLUMNS = ("x1", "y1", "x2", "y2")


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str
    scene: int | str
    camera: int | str
    split: str | None = None
    width: int | None = None
    height: int | None = None


class _Box(msgspec.Struct, gc=False):
    image_id: int | str
    bbox: tuple[float, float, float, float]
    category_id: int | str | None = None
    identity: int | str | None = None
    score: float | None = None


class _Category(msgspec.Struct):
    id: int | str
    name: int | str


class _Coco(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Box] = []
    categories: list[_Category] = []


class CocoCells(NamedTuple):
    header: list[str]
    columns: list[list[str]]
    places: list[str]  # such as "annotations[3]"
    sizes: dict[str, tuple[int, int]]  # by file name, where stated


def read_coco(path: PathLike, images: PathLike | None = None) -> CocoCells:
    """One row for each box, in the file's order, then one without coordinates for each image that has none.

    A file with images alone gives no box columns.
    """
    content = read_json(path, _Coco | list[_Box])
    if isinstance(content, _Coco):
        if images is not None:
            raise InputError(f"{path}: this file lists its own images; only a result file needs {images}")
        coco, boxes, label = content, content.annotations, "annotations"
    elif images is None:
        raise InputError(f"{path}: a detector's result file needs the COCO file that lists its images")
    else:
        coco, boxes, label = read_json(images, _Coco), content, "results"

    by_id: dict[str, _Image] = {}
    for index, image in enumerate(coco.images):
        if by_id.setdefault(str(image.id), image) is not image:
            raise InputError(f"{images or path}, images[{index}]: another image has the id {image.id!r}")
    for index, box in enumerate(boxes):
        if str(box.image_id) not in by_id:
            raise InputError(
                f"{path}, {label}[{index}]: {images or 'it'} has no image with id {box.image_id!r}"
            )
    used = {str(box.image_id) for box in boxes}
    empty = {index: image for index, image in enumerate(coco.images) if str(image.id) not in used}
    owners = [by_id[str(box.image_id)] for box in boxes] + list(empty.values())

    columns = {
        "scene": [str(image.scene) for image in owners],
        "camera": [str(image.camera) for image in owners],
        "image": [image.file_name for image in owners],
    }
    if boxes or images is not None:
        for name, cells in _box_columns(boxes, coco.categories).items():
            columns[name] = cells + [""] * len(empty)
    if any(image.split for image in owners):
        columns["split"] = [as_cell(image.split) for image in owners]
    places = [f"{label}[{index}]" for index in range(len(boxes))] + [f"images[{index}]" for index in empty]
    sizes = {i.file_name: (i.width, i.height) for i in coco.images if i.width and i.height}
    return CocoCells(list(columns), list(columns.values()), places, sizes)


def _box_columns(boxes: list[_Box], categories: list[_Category]) -> dict[str, list[str]]:
    names = {str(category.id): str(category.name) for category in categories}
    corners = {
        "x1": [box.bbox[0] for box in boxes],
        "y1": [box.bbox[1] for box in boxes],
        "x2": [_last_pixel(box.bbox[0], box.bbox[2]) for box in boxes],
        "y2": [_last_pixel(box.bbox[1], box.bbox[3]) for box in boxes],
    }
    optional = {
        "identity": [as_cell(box.identity) for box in boxes],
        "class": [names.get(str(box.category_id), as_cell(box.category_id)) for box in boxes],
        "score": [as_cell(box.score) for box in boxes],
    }
    columns = {name: [f"{value:.10g}" for value in values] for name, values in corners.items()}
    return columns | {name: cells for name, cells in optional.items() if any(cells)}


def _last_pixel(start: float, length: float) -> float:
    """Detectors clip boxes to slivers under a pixel wide; those keep one pixel and are not inverted."""
    return start if 0 <= length < 1 else start + length - 1
