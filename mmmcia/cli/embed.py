"""``mmmcia embed``."""

from argparse import Namespace

import numpy as np

from mmmcia.cli.model import model_of
from mmmcia.cli.table import table_of
from mmmcia.datasets.readers.embeddings import FORMAT_VERSION, instance_keys
from mmmcia.datasets.readers.splits import crops_of_split, scenes_of_split
from mmmcia.datasets.readers.table import Table
from mmmcia.utils.files import write_arrays
from mmmcia.utils.progress import progress


def embed(args: Namespace) -> None:
    table = table_of(args)
    arrays = embed_boxes(table, args) if table.kind == "scenes" else embed_crops(table, args)
    write_arrays(args.out, format_version=FORMAT_VERSION, **arrays)
    print(f"{args.out}: {len(arrays['embedding']):,} embeddings of width {arrays['embedding'].shape[1]}")


def embed_crops(table: Table, args: Namespace) -> dict[str, np.ndarray]:
    """The arrays of an embedding file, in the table's order."""
    crops = crops_of_split(table, args.split) if args.split else table.crops()
    model = model_of(args)
    return {
        "embedding": model.embed(crops.images.tolist(), crops.cameras.tolist()),
        "image": crops.images,
        "identity": crops.identities,
        "camera": crops.cameras,
        "model": np.array(model.fingerprint),
        **({} if model.cut is None else {"cut": np.array(model.cut)}),
    }


def embed_boxes(table: Table, args: Namespace) -> dict[str, np.ndarray]:
    """The arrays of an embedding file, in the table's order. ``row`` counts the table's rows from 0."""
    scenes = scenes_of_split(table, args.split) if args.split else table.scenes()
    model = model_of(args)
    parts = progress(model.embed_each(scene.views for scene in scenes), "Embedding", len(scenes))
    embeddings = np.concatenate(list(parts))
    rows = np.concatenate([np.asarray(view.rows) for scene in scenes for view in scene.views])
    order = rows.argsort()
    keys = np.array([key for scene in scenes for key in instance_keys(scene)], str).reshape(-1, 3)[order]
    labels = dict(zip(("scene", "camera", "instance"), keys.T, strict=True))
    return {
        "embedding": embeddings[order],
        **labels,
        "row": rows[order],
        "model": np.array(model.fingerprint),
    }
