"""Which column of a header is which, under the names that labelling tools and detectors use."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from mmmcia.utils.errors import InputError

BOX_COLUMNS = ("x1", "y1", "x2", "y2")
SIZE_COLUMNS = ("left", "top", "width", "height")
NAME_COLUMNS = ("scene", "camera", "identity", "class", "split")

# Our name for a column, then the others that stand in where it is absent, best first.
_ALIASES = {
    "image": "imagepath imgpath filepath path imagefile filename imagename imgname img file",
    "scene": "sceneid frame frameid framenumber frameindex frameidx frameno",
    "camera": "cameraid cameraname cam camid",
    "identity": "identityid personid vehicleid pid",
    "class": "classname labelname categoryname category label classid categoryid cls",
    "score": "confidence conf",
    "split": "",
    "image_width": "imgwidth imagew imgw framewidth",
    "image_height": "imgheight imageh imgh frameheight",
}
_NEAR = ("x1 y1", "xmin ymin", "minx miny", "left top", "xtl ytl", "tlx tly", "topleftx toplefty", "x0 y0")
_FAR = ("x2 y2", "xmax ymax", "maxx maxy", "right bottom", "xbr ybr", "brx bry", "bottomrightx bottomrighty")
_CENTRES = ("xc yc", "cx cy", "xcenter ycenter", "xcentre ycentre", "centerx centery", "centrex centrey")
_SIZES = ("w h", "width height")
# Four names and the format that they imply, best first. "x, y" may be a corner or a centre.
_BOXES: dict[str, str | None] = {
    **{f"{near} {far}": "xyxy" for near, far in zip(_NEAR, (*_FAR, "x1 y1"), strict=True)},
    **{f"{near} {size}": "xywh" for near, size in product(_NEAR, _SIZES)},
    **{f"{centre} {size}": "cxcywh" for centre, size in product(_CENTRES, _SIZES)},
    **{f"x y {size}": None for size in _SIZES},
}
_BOX_PREFIXES = ("bbox", "box", "bb", "rect", "")
_PART_OF_A_BOX = re.compile(
    rf"(bbox|box|bb|rect)?({'|'.join(f'{pair.split()[0]}' for pair in _NEAR + _FAR + _CENTRES)}|x[0-9]?)"
    r"(norm|normali[sz]ed|rel|pct)?|(bounding|b)?box(es|0)?|xyxyn?|xywhn?"
)


class Columns(NamedTuple):
    places: dict[str, int]  # by our name for the column
    box: tuple[int, ...]  # four places, or none
    box_format: str | None  # what the four names imply


def column_key(name: str) -> str:
    """Case, spaces and punctuation in a column's name do not count, nor does "(px)" after it."""
    return re.sub(r"[\W_]+(px|pixels)\W*$|[\W_]", "", name.casefold())


def known_names(header: Sequence[str]) -> int:
    """How much a row looks like a header."""
    known = {column_key(name) for name in _ALIASES}.union(*map(str.split, _ALIASES.values()))
    return sum(key in known or bool(_PART_OF_A_BOX.fullmatch(key)) for key in set(map(column_key, header)))


def find_columns(header: Sequence[str], source: object) -> Columns:
    """Raises where a column is named twice, or where the header has only a part of a box."""
    keys = list(map(column_key, header))
    box, box_format = _find_box(keys)
    if "x3" in keys and "y3" in keys:
        raise InputError(f"{source}: x3 and y3 are a polygon's; give each box as x1,y1,x2,y2")
    if not box and (parts := [name for name in header if _PART_OF_A_BOX.fullmatch(column_key(name))]):
        raise InputError(
            f"{source}: the column {parts[0]!r} belongs to a box, and a box needs four, such as x1,y1,x2,y2 "
            f"or left,top,width,height; the table has {','.join(header)[:200]}"
        )
    # A crop's frame is no scene, and the confidence in our own results is no detector's.
    own_name_only = {"scene": not box, "score": "objectid" in keys or "trackid" in keys}
    places = {}
    for name, aliases in _ALIASES.items():
        choices = [column_key(name), *([] if own_name_only.get(name) else aliases.split())]
        if key := next((key for key in choices if key in keys), None):
            places[name] = keys.index(key)
    for place in (*places.values(), *box):
        if (count := keys.count(keys[place])) > 1:
            raise InputError(f"{source}: {count} columns are named {header[place].strip().lower()!r}")
    return Columns(places, box, box_format)


def _find_box(keys: list[str]) -> tuple[tuple[int, ...], str | None]:
    for (names, box_format), prefix in product(_BOXES.items(), _BOX_PREFIXES):
        four = [prefix + name for name in names.split()]
        if set(four) <= set(keys):
            return tuple(map(keys.index, four)), box_format
    return (), None
