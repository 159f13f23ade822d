"""``mmmcia check``."""

from argparse import Namespace
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from mmmcia.cli.output import print_table
from mmmcia.cli.table import table_of
from mmmcia.datasets.readers.calibration import read_calibration
from mmmcia.datasets.readers.table import Table
from mmmcia.structures import natural_key
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import image_size, read_image, write_image
from mmmcia.utils.progress import progress
from mmmcia.visualization.rankings import draw_crops
from mmmcia.visualization.scenes import draw_scene

_SAMPLES = 3
_NAMES_SHOWN = 12


def check(args: Namespace) -> None:
    table = table_of(args)
    summary = [("rows", f"{len(table):,}", "")]
    for name in ("scene", "camera", "image", "identity", "class", "split"):
        if (column := table.column(name)) is not None:
            counts = Counter(column[column != ""].tolist())
            few = sorted(counts, key=natural_key) if len(counts) <= _NAMES_SHOWN and name != "image" else []
            summary.append((name, f"{len(counts):,}", ", ".join(f"{key} ({counts[key]:,})" for key in few)))
    print_table(f"{args.input}: {table.kind}", ("", "count", "names (rows)"), summary)

    problems = table.problems() + _undecodable(table)
    if args.calibration and (cameras := table.column("camera")) is not None:
        try:
            read_calibration(args.calibration, cameras.tolist())
        except InputError as error:
            problems.append(str(error))
    if problems:
        print("", *problems, sep="\n")
        raise InputError(f"{args.input}: {len(problems):,} problem{'s' * (len(problems) > 1)}")

    if table.kind == "crops":
        pictures = [draw_crops(table.crops())]
    else:
        scenes = table.scenes()
        pictures = [
            draw_scene(scenes[i]) for i in np.unique(np.linspace(0, len(scenes) - 1, _SAMPLES, dtype=int))
        ]
    for number, picture in enumerate(pictures, 1):
        write_image(args.out / f"sample_{number}.png", picture)
    print(f"\nNo problems. Samples are in {args.out}")


def _undecodable(table: Table) -> list[str]:
    """Images whose header is sound and whose pixels are not. The table itself reports the others."""

    def fault(path: str) -> str:
        try:
            image_size(path)
        except InputError:
            return ""
        try:
            read_image(path, reduction=8)
        except InputError as error:
            return str(error)
        return ""

    first_rows = {path: row for row, path in reversed(list(enumerate(table.image_paths))) if path}
    with ThreadPoolExecutor() as pool:
        faults = list(progress(pool.map(fault, first_rows), "Checking images", len(first_rows)))
    return [
        f"{table.where(row)}: {cause}"
        for row, cause in sorted(zip(first_rows.values(), faults, strict=True))
        if cause
    ]
