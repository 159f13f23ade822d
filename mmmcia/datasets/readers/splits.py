"""Training, validation and test parts of a table: as its ``split`` column says, or by scene or identity."""

import hashlib
from collections import Counter
from collections.abc import Mapping

import numpy as np

from mmmcia.datasets.readers.table import Table
from mmmcia.datasets.readers.table_checks import PART_OF_SPLIT
from mmmcia.structures import Camera, Crops, Scene
from mmmcia.utils.errors import InputError

_HELD_OUT_SHARE = 0.1


def table_splits(table: Table) -> set[str]:
    """The splits that have rows. "query" and "gallery" exist only where the ``split`` column names them."""
    return set(_rows_of_splits(table))


def scenes_of_split(table: Table, split: str, calibration: Mapping[str, Camera] | None = None) -> list[Scene]:
    """The scenes of "train", "val" or "test", in the table's order."""
    scenes = table.scenes(calibration)
    names = set(_units(table)[_rows_of_split(table, split)].tolist())
    return [scene for scene in scenes if scene.name in names]


def crops_of_split(table: Table, split: str) -> Crops:
    """The crops of one split, in the table's order. "test" includes the rows of "query" and "gallery"."""
    crops = table.crops()
    rows = _rows_of_split(table, split)
    if split == "train" and (blank := rows & (crops.identities == "")).any():
        raise InputError(
            f"{table.where(int(blank.argmax()))}: a crop to train on needs an identity "
            f"(rows without one: {blank.sum():,})"
        )
    return crops.select(rows)


def _units(table: Table) -> np.ndarray:
    """(rows,) the scene or identity, whose rows must stay together."""
    return np.array(table.text("identity" if table.kind == "crops" else "scene") or [""] * len(table), object)


def _given_splits(table: Table) -> np.ndarray | None:
    column = table.column("split")
    return None if column is None or (column == "").all() else np.char.lower(column)


def _rows_of_split(table: Table, split: str) -> np.ndarray:
    splits = _rows_of_splits(table)
    if split in splits:
        return splits[split]
    given, units = _given_splits(table), _units(table)
    what = "identities" if table.kind == "crops" else "scenes"
    if given is None and not splits:
        found = len(set(units.tolist()) - {""})
        cause = f"splitting into train, val and test needs at least 3 {what}, and the table has {found}"
    elif split == "val" and "train" in splits:
        cause = f"no row's split is 'val', and taking some from train needs at least 2 {what} there"
    else:
        cause = f"no split named {split!r}; choose from {', '.join(splits)}"
    raise InputError(f"{table.path}: {cause}")


def _rows_of_splits(table: Table) -> dict[str, np.ndarray]:
    """A (rows,) mask for each split that has rows."""
    given, units = _given_splits(table), _units(table)
    crops = table.kind == "crops"
    if given is None:
        splits = _hold_out(units, np.ones(len(table), bool), ("test", "val"), crops)
    else:
        splits = {name: given == name for name in PART_OF_SPLIT}
        splits["test"] |= splits["query"] | splits["gallery"]
        if not splits["val"].any():
            splits |= _hold_out(units, splits["train"], ("val",), crops)
    return {name: splits[name] for name in PART_OF_SPLIT if name in splits and splits[name].any()}


def _hold_out(
    units: np.ndarray, pool: np.ndarray, parts: tuple[str, ...], crops: bool
) -> dict[str, np.ndarray]:
    """Divide the rows of ``pool`` among ``parts`` and "train"; empty if there are too few units."""
    counts = Counter(units[pool & (units != "")].tolist())
    if len(counts) <= len(parts):
        return {}
    # Ranking needs a second identity to mistake a query for, and a second crop to find.
    least = 2 if crops and len(counts) >= 2 * (len(parts) + 1) else 1
    size = max(least, round(_HELD_OUT_SHARE * len(counts)))
    order = sorted(
        counts, key=lambda unit: (crops and counts[unit] < 2, hashlib.sha256(unit.encode()).digest())
    )
    held = order[: size * len(parts)]
    homes = {unit: index % len(parts) for index, unit in enumerate(held)}
    home = np.array([homes.get(unit, -1) for unit in units.tolist()])
    splits = {part: pool & (home == index) for index, part in enumerate(parts)}
    return splits | {"train": pool & ~np.any(list(splits.values()), axis=0)}
