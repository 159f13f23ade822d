"""Embedding files: an ``.npz`` with ``embedding`` and, row for row, the labels of each crop."""

from collections.abc import Sequence

import numpy as np

from mmmcia.datasets.readers.names import read_names
from mmmcia.structures import Scene
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, read_arrays

FORMAT_VERSION = 1
_LABELS = ("scene", "camera", "instance", "identity", "image")


def read_embeddings(path: PathLike, required: tuple[str, ...] = ()) -> dict[str, np.ndarray]:
    """Read and check a file: ``embedding`` comes back as finite (n, D) floats, labels as (n,) text."""
    arrays = read_arrays(path, ("embedding", *required))
    if (version := arrays.get("format_version", np.array(1)).tolist()) != FORMAT_VERSION:
        raise InputError(f"{path}: format {version} needs a newer mmmcia")
    embedding = arrays["embedding"]
    if embedding.ndim != 2 or embedding.dtype.kind not in "fiu" or not embedding.shape[1]:
        raise InputError(f"{path}: embedding must be (rows, width) numbers, not {embedding.shape}")
    embedding = arrays["embedding"] = embedding.astype(np.result_type(embedding, np.float32), copy=False)
    # A row's squared length is finite only if its entries are, and takes no (n, D) mask to find.
    if (bad := ~np.isfinite(np.einsum("nd,nd->n", embedding, embedding))).any():
        raise InputError(f"{path}, row {bad.argmax()}: the embedding holds NaN, infinite or huge values")
    for name in set(_LABELS) & set(arrays):
        labels = arrays[name]
        if labels.shape != (len(embedding),):
            raise InputError(f"{path}: {name} has shape {labels.shape}, for {len(embedding)} embeddings")
        if labels.dtype.kind == "f":
            if (bad := ~np.isfinite(labels) | (labels != labels.round())).any():
                raise InputError(f"{path}, row {bad.argmax()}: {name} is neither text nor a whole number")
            labels = labels.astype(np.int64)
        arrays[name] = (
            np.char.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels.astype(str)
        )
    return arrays


def read_scene_embeddings(path: PathLike, scenes: Sequence[Scene]) -> list[np.ndarray]:
    """For each scene, the (boxes, D) embeddings of its boxes, found by scene, camera and instance."""
    arrays = read_embeddings(path, ("scene", "camera", "instance"))
    rows: dict[tuple[str, ...], int] = {}
    for row, key in enumerate(zip(*(_as_in_a_table(arrays[name]) for name in _LABELS[:3]), strict=True)):
        if rows.setdefault(key, row) != row:
            raise InputError(f"{path}, row {row}: repeats the scene, camera and instance of row {rows[key]}")
    try:
        return [arrays["embedding"][[rows[key] for key in instance_keys(scene)]] for scene in scenes]
    except KeyError as error:
        scene, camera, instance = error.args[0]
        raise InputError(f"{path}: no row for scene {scene}, camera {camera}, instance {instance}") from error


def _as_in_a_table(labels: np.ndarray) -> list[str]:
    names = labels.tolist()
    named = iter(read_names([name for name in names if not name.startswith("#")]))
    return [name if name.startswith("#") else next(named) for name in names]


def instance_keys(scene: Scene) -> list[tuple[str, str, str]]:
    """Scene, camera and instance of each box. An unlabelled box is "#" and its place in the view."""
    return [
        (scene.name, view.camera, identity or f"#{index}")
        for view in scene.views
        for index, identity in enumerate(
            [""] * len(view) if view.identities is None else view.identities.tolist()
        )
    ]
