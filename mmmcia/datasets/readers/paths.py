"""Images' paths: where they lead, and the scene, camera or identity that they name."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mmmcia.datasets.readers.columns import NAME_COLUMNS
from mmmcia.utils.errors import InputError

Names = dict[str, list[str]]  # for each column, a cell for each image

_DRIVE = re.compile(r"[A-Za-z]:/")
_SUFFIX = re.compile(r"((_(jpe?g|png|bmp|webp|tiff?))*\.rf\.\w+)?\.[a-z]\w{1,3}$", re.I)  # and Roboflow's tag
_FIELD = re.compile(r"\{(\w*)\}|\*")
_FRAME = r"(?:(?:frame|image|img|scene|shot|[fst])[ _-]?)?(?P<scene>[0-9]+)"
_SPLIT_FOLDER = re.compile(
    r"(.*[ _-])?(train(ing)?|val(id|idation)?|test(ing)?|query|gallery)([ _-].*)?", re.I
)
_CAMERA_FOLDER = re.compile(r"(c|cam|view)[ _-]?[0-9]+|(cam[ _-]|camera).*", re.I)
_PLAIN_FOLDER = re.compile(r"(?<![^/])(images|imgs|img|frames)/", re.I)
_CAMERA = r"(?P<camera>[^\W\d_][^/]*?)"
_VIEW_RULES = [
    re.compile(f"(?:.*/)?{rule}", re.I)
    for rule in (
        rf"{_CAMERA}/{_FRAME}",
        rf"{_FRAME}/{_CAMERA}",
        rf"{_CAMERA}(?<!cam)(?<!camera)(?<!view)[ _-]{_FRAME}",
        rf"{_FRAME}[ _-]{_CAMERA}",
    )
]


def locate_image(cell: str, folder: str) -> str:
    """The absolute path that a cell names, with either slash; "" for a blank cell."""
    cell = cell.strip().replace("\\", "/")
    if not cell or is_foreign(cell):
        return cell
    # os.path is several times as fast as Path, which counts over a million rows.
    path = os.path.join(folder, cell)  # noqa: PTH118
    if not cell.isascii():  # macOS spells an accent as two characters, and other systems as one
        spellings = [cell, *(unicodedata.normalize(form, cell) for form in ("NFC", "NFD"))]
        path = next(filter(os.path.exists, (str(Path(folder, name)) for name in spellings)), path)
    return path if ".." in path else os.path.normpath(path)  # ".." after a link is not the folder above


def is_foreign(path: str) -> bool:
    """Whether a path starts with a drive letter, on a system that has none."""
    return os.name != "nt" and bool(_DRIVE.match(path))


def names_by_pattern(images: Sequence[str], pattern: str, source: object) -> Names:
    """The fields of a pattern such as ``{camera}/frame_{scene}``, matched with the end of each path.

    A field is one word, as the pattern's own punctuation cuts them, or more if they can be shared out in
    only one way. The parts of a repeated field are joined by "_".
    """
    pattern = _without_suffix(pattern).removesuffix(".*")
    fields = [name for name in _FIELD.findall(pattern) if name]
    if unknown := set(fields) - set(NAME_COLUMNS):
        raise InputError(
            f"--pattern: unknown field {{{min(unknown)}}}; choose from {', '.join(NAME_COLUMNS)}"
        )
    punctuation = re.escape("".join(re.findall(r"[\W_]", _FIELD.sub("", pattern))))
    by_word, longest, shortest = (
        _expression(pattern, field) for field in (f"[^/{punctuation}]+", "[^/]+", "[^/]+?")
    )
    found = {}
    for image in dict.fromkeys(images):
        path = _without_suffix(image)
        if not (match := by_word.fullmatch(path)):
            match, other = longest.fullmatch(path), shortest.fullmatch(path)
            if not match or not other:
                raise InputError(f"{source}: {image!r} does not fit --pattern {pattern}")
            if match.groups() != other.groups():
                raise InputError(
                    f"{source}: {image!r} fits --pattern {pattern} in two ways, {match.groups()} and "
                    f"{other.groups()}; add fixed text or a *, or repeat the field that has several words"
                )
        parts = list(zip(fields, match.groups(), strict=True))
        found[image] = {f: "_".join(dict.fromkeys(part for name, part in parts if name == f)) for f in fields}
    return {field: [found[image][field] for image in images] for field in fields}


def _expression(pattern: str, field: str) -> re.Pattern[str]:
    pieces = _FIELD.split(pattern)  # text, then a field's name or None for a *, then text…
    body = (
        (f"({field})" if piece else "[^/]*") if index % 2 else re.escape(piece)
        for index, piece in enumerate(pieces)
    )
    return re.compile("(?:.*/)?" + "".join(body))


def _without_suffix(image: str) -> str:
    return _SUFFIX.sub("", image.strip().replace("\\", "/"))


def views_by_rule(images: Sequence[str], source: object) -> Names:
    """Scene and camera, where each path is a name and a frame's number: ``west/0001``, ``0001_west``.

    Exactly one reading must fit all paths, give each image a view of its own, and give a scene two views.
    """
    paths = {image: _PLAIN_FOLDER.sub("", _without_suffix(image)) for image in dict.fromkeys(images)}
    readings = []
    for rule in _VIEW_RULES:
        views = {image: m.group("scene", "camera") for image, p in paths.items() if (m := rule.fullmatch(p))}
        scenes = Counter(scene for scene, _ in set(views.values()))
        splits = any(_SPLIT_FOLDER.fullmatch(camera) for _, camera in views.values())
        if scenes.total() == len(paths) > len(scenes) and not splits and views not in readings:
            readings.append(views)
    if len(readings) != 1:
        raise InputError(
            f"{source}: names no scene and camera, and paths like {images[0]!r} do not show them plainly. "
            "Add them to the file, or give a pattern such as --pattern '{camera}/frame_{scene}'"
        )
    return {name: [readings[0][i][part] for i in images] for part, name in enumerate(("scene", "camera"))}


def crops_by_rule(images: Sequence[str]) -> Names:
    """Labels from a folder for each identity, or for each camera, perhaps under one for each split."""
    folders = [image.split("/")[:-1] for image in images]
    names: Names = {}
    if all(len(parts) == 2 and _SPLIT_FOLDER.fullmatch(parts[0]) for parts in folders):
        splits = [parts.pop(0).lower().replace("valid", "val") for parts in folders]
        if set(splits) <= {"train", "val", "test", "query", "gallery"}:
            names["split"] = splits
    cells = ["/".join(parts) for parts in folders]
    found = set(cells) - {""}
    if len(found) < 2 or any("/" in name or _SPLIT_FOLDER.fullmatch(name) for name in found):
        return {}
    return {"camera" if all(map(_CAMERA_FOLDER.fullmatch, found)) else "identity": cells} | names
