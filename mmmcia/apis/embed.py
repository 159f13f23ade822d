"""Tables to embeddings, and embedding files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mmmcia.datasets.readers.embeddings import FORMAT_VERSION, instance_keys, read_embeddings
from mmmcia.datasets.readers.splits import crops_of_split, scenes_of_split
from mmmcia.datasets.readers.table import Table
from mmmcia.retrieval.entries import ImagePaths
from mmmcia.retrieval.gallery import file_digest
from mmmcia.retrieval.store import refuse_gallery_file
from mmmcia.structures import Crops
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, write_arrays
from mmmcia.utils.images import IMAGE_SUFFIXES
from mmmcia.utils.progress import progress

if TYPE_CHECKING:
    from mmmcia.apis.model import Model

ModelLoader = Callable[[], "Model"]
"""Loading takes seconds, so it is called once the input has been checked."""


@dataclass(frozen=True, eq=False)
class EmbeddedCrops:
    """n crops and their (n, D) embeddings, with the fingerprint and cut of the model that made them."""

    crops: Crops  # an image is a file's absolute path, or else only a name
    embeddings: np.ndarray
    model: str
    cut: float | None
    digests: Sequence[str] | None  # of the files, as they were embedded
    typed_absolute: Sequence[bool]  # which paths the user's table gave as absolute
    from_folders: bool  # whether the labels are only the names of folders

    def save(self, path: PathLike) -> None:
        optional = {"digest": self.digests, "cut": self.cut, "from_folders": self.from_folders or None}
        write_arrays(
            path,
            format_version=FORMAT_VERSION,
            embedding=self.embeddings,
            image=ImagePaths(Path(path).parent).portable(self.crops.images.tolist(), self.typed_absolute),
            identity=self.crops.identities.astype(str),
            camera=self.crops.cameras.astype(str),
            model=self.model,
            **{name: value for name, value in optional.items() if value is not None},
        )

    @classmethod
    def load(cls, path: PathLike) -> "EmbeddedCrops":
        """In a file with digests, images are files from its folder. In any other, only absolute ones are."""
        arrays = read_embeddings(path, ("image", "model"))
        images, digests = arrays["image"].tolist(), arrays.get("digest")
        typed_absolute = [False] * len(images)
        if digests is not None:
            paths, places = ImagePaths(Path(path).parent), [image.rpartition("/") for image in images]
            located = [paths.join(folder + slash, name) for folder, slash, name in places]
            typed_absolute, images = [a == b for a, b in zip(images, located, strict=True)], located
        shapes = {"digest": (len(images),), "model": (), "cut": (), "from_folders": ()}
        for name in shapes.keys() & arrays.keys():
            if arrays[name].shape != shapes[name]:
                raise InputError(f"{path}: {name} has shape {arrays[name].shape}, not {shapes[name]}")
        unknown = np.full(len(images), "")
        return cls(
            Crops(np.array(images, object), arrays.get("identity", unknown), arrays.get("camera", unknown)),
            arrays["embedding"],
            str(arrays["model"]),
            float(arrays["cut"]) if "cut" in arrays else None,
            None if digests is None else digests.tolist(),
            typed_absolute,
            bool(arrays.get("from_folders", False)),
        )


def embed_table(table: Table, load_model: ModelLoader, out: PathLike, split: str | None = None) -> np.ndarray:
    """Save the embedding of each box or crop to ``out``, in the table's order, and return them."""
    check_output(out)
    if table.kind != "scenes":
        embedded = embed_crops(table, load_model, split)
        embedded.save(out)
        return embedded.embeddings
    scenes = scenes_of_split(table, split) if split else table.scenes()
    model = load_model()
    parts = progress(model.embed_each(scene.views for scene in scenes), "Embedding", len(scenes))
    rows = np.concatenate([np.asarray(view.rows) for scene in scenes for view in scene.views])
    order = rows.argsort()
    embeddings = np.concatenate(list(parts))[order]
    keys = np.array([key for scene in scenes for key in instance_keys(scene)], str).reshape(-1, 3)[order]
    write_arrays(
        out,
        format_version=FORMAT_VERSION,
        embedding=embeddings,
        **dict(zip(("scene", "camera", "instance"), keys.T, strict=True)),
        row=rows[order],
        model=model.fingerprint,
    )
    return embeddings


def embed_crops(table: Table, load_model: ModelLoader, split: str | None = None) -> EmbeddedCrops:
    crops = crops_of_split(table, split) if split else table.crops()
    model, images = load_model(), crops.images.tolist()
    cells = zip(table.image_paths, table.text("image") or (), strict=True)
    absolute = {image for image, cell in cells if Path(cell).is_absolute()}
    labels = zip(images, crops.identities, crops.cameras, strict=True)
    return EmbeddedCrops(
        crops,
        model.embed(images, crops.cameras.tolist()),
        model.fingerprint,
        model.cut,
        list(map(file_digest, images)),
        [image in absolute for image in images],
        from_folders=table.path.is_dir()
        and all({*rest} <= {"", Path(file).parent.name} for file, *rest in labels),
    )


def check_output(path: PathLike) -> None:
    """Refuse to write results over a gallery's own files, or over an image that may be one of its crops."""
    refuse_gallery_file(path)
    if Path(path).suffix.lower() in IMAGE_SUFFIXES and Path(path).exists():
        raise InputError(f"{path}: this is an image; choose another file for the output")
