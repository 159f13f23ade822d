"""A picture of all views of a scene, with each object in one colour."""

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from mmmcia.structures import Scene
from mmmcia.visualization.drawing import GAP, INK, LINE, PAPER, WRONG, font, grid, legible, write_line
from mmmcia.visualization.marks import MISTAKE_LEGEND, Mark, Panel, grid_columns, scene_panels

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
    for mark in marks:
        if mark.name:
            _draw_tag(pen, mark, image.width)
    image = ImageOps.expand(image, (0, LINE, 0, 0), PAPER)
    write_line(image, 0, f"camera {panel.camera}")
    return image


def _cross_out(pen: ImageDraw.ImageDraw, box: tuple[float, float, float, float]) -> None:
    """A red frame and cross, edged in white so that they show on red things too."""
    left, top, right, bottom = box
    pen.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline=INK, width=1)
    pen.rectangle(box, outline=WRONG, width=3)
    pen.line((left, top, right, bottom), WRONG, 2)
    pen.line((left, bottom, right, top), WRONG, 2)


def _draw_tag(pen: ImageDraw.ImageDraw, mark: Mark, image_width: int) -> None:
    text = legible(mark.tag, 16)
    width = font(12).getlength(text) + 4
    left, top = min(mark.box[0], image_width - width), max(0, mark.box[1] - _TAG_HEIGHT)
    ground, ink = (WRONG, INK) if mark.correction else (mark.colour, PAPER)
    pen.rectangle((left, top, left + width, top + _TAG_HEIGHT), ground)
    pen.text((left + 2, top), text, ink, font(12))
