"""Tracks as MOTChallenge text files."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmmcia.structures.tracks import Tracks
from mmmcia.utils.files import PathLike, atomic_write


def mot_outputs(folder: PathLike, cameras: Sequence[str]) -> list[Path]:
    """A different file in the folder for each camera, whatever their names hold."""
    files: dict[str, Path] = {}
    for camera in cameras:
        name = re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.', "_", camera)
        while name.casefold() in files:
            name += "_"
        files[name.casefold()] = Path(folder) / f"{name}.txt"
    return list(files.values())


def write_mot(folder: PathLike, tracks: Tracks) -> None:
    """``CAMERA.txt`` for each camera, with the tracked boxes. Frames, ids and pixels count from 1."""
    records = tracks.records[tracks.records["track_id"] >= 0]
    for number, path in enumerate(mot_outputs(folder, tracks.cameras)):
        own = records[records["camera"] == number]
        own = own[np.lexsort((own["track_id"], own["frame"]))]
        start = own["box"][:, :2]
        values = np.column_stack(
            [
                own["frame"] + 1,
                own["track_id"] + 1,
                start + 1,
                own["box"][:, 2:] - start + 1,
                own["confidence"],
            ]
        )
        with atomic_write(path) as file:
            np.savetxt(file, values, "%d,%d,%.2f,%.2f,%.2f,%.2f,%.3f,-1,-1,-1")
