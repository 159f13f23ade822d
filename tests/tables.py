"""Reading and writing the commands' files in tests."""

import csv
import json
from pathlib import Path


def rows_of(path, **options):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, **options))


def write_rows(path, rows, **options):
    with Path(path).open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)


def saved(path):
    return json.loads(Path(path).read_text())


def table_rows(scenes):
    return [
        dict(scene=s.name, camera=v.camera, image=str(v.image), identity=identity)
        | dict(zip(("x1", "y1", "x2", "y2"), map(str, box.astype(int)), strict=True))
        for s in scenes
        for v in s.views
        for box, identity in zip(v.boxes, v.identities.tolist(), strict=True)
    ]
