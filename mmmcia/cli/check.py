"""``mmmcia check``."""

import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from mmmcia.cli.output import print_table
from mmmcia.cli.table import table_of
from mmmcia.datasets.readers.calibration import UnorderedStereo, read_calibration
from mmmcia.datasets.readers.damage import damaged_images
from mmmcia.datasets.readers.table import Table
from mmmcia.structures import Scene, natural_key
from mmmcia.utils.blocks import evenly_spaced
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import write_image
from mmmcia.visualization.rankings import draw_crops
from mmmcia.visualization.scenes import draw_scene

_SAMPLES = 3
_CROPS_SHOWN = 24
_NAMES_SHOWN = 12


def check(args: Namespace) -> None:
    table = table_of(args)
    summary = [("rows", f"{len(table):,}", "")]
    typed = table.read_as()
    for name in ("scene", "camera", "image", "identity", "class", "split"):
        if (column := table.text(name)) is not None:
            counts = Counter(filter(None, column))
            few = sorted(counts, key=natural_key) if len(counts) <= _NAMES_SHOWN and name != "image" else []
            label = name if typed[name].lower() == name else f"{name} (column {typed[name]})"
            summary.append((label, f"{len(counts):,}", ", ".join(f"{key} ({counts[key]:,})" for key in few)))
    if "box" in typed:
        summary.append(("box", "", typed["box"] + "; no images" * (not table.has_images)))
    print_table(f"{args.input}: {table.kind}", ("", "count", "names (rows)"), summary)

    damaged, unused = damaged_images(table)
    for note in unused.values():
        warnings.warn(f"{note}. It has no box, so only a detector would read it", stacklevel=1)
    problems = table.problems() + list(damaged.values())
    try:
        problems += _camera_problems(table, args, sound=not problems)
    except InputError as error:
        problems.append(str(error))
    if problems:
        print("", *problems, sep="\n")
        raise InputError(f"{args.input}: {len(problems):,} problem{'s' * (len(problems) > 1)}")

    if table.kind == "crops":
        pictures = [draw_crops(table.crops(evenly_spaced(len(table), _CROPS_SHOWN)))]
    else:
        scenes = table.scenes()
        pictures = [
            draw_scene(_without(unused, scenes[index])) for index in evenly_spaced(len(scenes), _SAMPLES)
        ]
    for number, picture in enumerate(pictures, 1):
        write_image(args.out / f"sample_{number}.png", picture)
    print(f"\nNo problems. Samples are in {args.out}")


def _camera_problems(table: Table, args: Namespace, sound: bool) -> list[str]:
    """Sound boxes test the cameras, as they will in ``associate``. Without them the file is only read."""
    if table.kind != "scenes" or not sound:
        if args.calibration and (cameras := table.text("camera")):
            with suppress(UnorderedStereo):  # boxes would decide
                read_calibration(args.calibration, cameras)
        return []
    scenes = sorted(table.scenes(), key=lambda scene: natural_key(scene.name))
    if not (args.calibration or args.rig or scenes[0].calibrated):
        return []
    from mmmcia.apis.cameras import check_cameras  # the solver takes longer to import than most checks
    from mmmcia.cli.cameras import print_health

    for index, scene in enumerate(scenes):
        views = (v if v.scores is None else v.select(v.scores >= table.min_score) for v in scene.views)
        scenes[index] = Scene(scene.name, tuple(views))
    health = check_cameras(scenes, args.calibration, args.rig)
    print_health(health)
    return [camera.problem for camera in health if camera.problem]


def _without(images: Collection[str], scene: Scene) -> Scene:
    """The scene with a blank in the place of these images."""
    return Scene(
        scene.name, tuple(replace(v, image=None) if str(v.image) in images else v for v in scene.views)
    )
