"""A picture of all views of a scene, with each object in one colour."""

from itertools import product

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from mmmcia.structures import Scene
from mmmcia.visualization.drawing import GAP, INK, LINE, PAPER, WRONG, font, grid, legible, write_line
from mmmcia.visualization.marks import MISTAKE_LEGEND, Mark, Panel, grid_columns, scene_panels

Rectangle = tuple[float, float, float, float]  # left, top, right, bottom
_TAG_HEIGHT = 14


def draw_scene(scene: Scene, object_ids: np.ndarray | None = None) -> np.ndarray:
    """All views in a grid, as uint8 RGB (H, W, 3).

    Args:
        object_ids: integers for the scene's boxes. Where the scene is labelled, mistakes are crossed out
            in red. With None, the labels are drawn, and plain boxes where there are none.
    """
    panels = scene_panels(scene, object_ids)
    marks = [mark for panel in panels for mark in panel.marks]
    judged = object_ids is not None and scene.labelled
    summary = f"{scene.name}    views: {len(panels)}    boxes: {len(marks)}"
    if objects := {mark.name for mark in marks} - {""}:
        summary += f"    objects: {len(objects)}"
    if judged:
        summary += f"    mistakes: {sum(bool(mark.correction) for mark in marks)}"
    sheet = grid([_draw_panel(panel) for panel in panels], grid_columns(scene), least_width=900)
    sheet = ImageOps.expand(sheet, (0, LINE + GAP, 0, (LINE + GAP) * judged), PAPER)
    write_line(sheet, GAP, summary, left=GAP + 3)
    if judged:
        top = sheet.height - LINE - GAP
        _cross_out(ImageDraw.Draw(sheet), (GAP, top, GAP + 30, top + LINE))
        write_line(sheet, top, f"Mistake. {MISTAKE_LEGEND}", left=GAP + 40)
    return np.array(sheet)


def _draw_panel(panel: Panel) -> Image.Image:
    image = panel.image.copy()
    pen = ImageDraw.Draw(image)
    marks = sorted(panel.marks, key=lambda mark: bool(mark.correction))  # mistakes on top
    for mark in marks:
        if mark.correction:
            _cross_out(pen, mark.box)
        else:
            pen.rectangle(mark.box, outline=mark.colour, width=2)
    for mark, text, (left, top, right, bottom) in place_tags(marks[::-1], image.size):
        ground, ink = (WRONG, INK) if mark.correction else (mark.colour, PAPER)
        pen.rectangle((left, top, right - 1, bottom - 1), ground)
        pen.text((left + 2, top), text, ink, font(12))
    image = ImageOps.expand(image, (0, LINE, 0, 0), PAPER)
    write_line(image, 0, f"camera {panel.camera}")
    return image


def _cross_out(pen: ImageDraw.ImageDraw, box: Rectangle) -> None:
    """A red frame and cross, edged in white so that they show on red things too."""
    left, top, right, bottom = box
    pen.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline=INK, width=1)
    pen.rectangle(box, outline=WRONG, width=3)
    pen.line((left, top, right, bottom), WRONG, 2)
    pen.line((left, bottom, right, top), WRONG, 2)


def place_tags(marks: list[Mark], size: tuple[int, int]) -> list[tuple[Mark, str, Rectangle]]:
    """Each tag's text and place: at its box, inside the image and clear of earlier tags, or else left out."""
    placed: list[tuple[Mark, str, Rectangle]] = []
    for mark in filter(lambda mark: mark.name, marks):
        text = legible(mark.tag, 16)
        width, (left, top, right, bottom) = font(12).getlength(text) + 4, mark.box
        for y, x in product((top - _TAG_HEIGHT, bottom, top, bottom - _TAG_HEIGHT), (left, right - width)):
            x, y = max(0, min(x, size[0] - width)), max(0, min(y, size[1] - _TAG_HEIGHT))
            place = x, y, x + width, y + _TAG_HEIGHT
            if not any(_overlap(place, taken) for _, _, taken in placed):
                placed.append((mark, text, place))
                break
    return placed


def _overlap(first: Rectangle, second: Rectangle) -> bool:
    return first[0] < second[2] and second[0] < first[2] and first[1] < second[3] and second[1] < first[3]
