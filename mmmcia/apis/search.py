"""A saved gallery of crops: adding to it, searching it and listing it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mmmcia.apis.embed import EmbeddedCrops, ModelLoader, check_output, embed_crops
from mmmcia.datasets.readers.delimited import write_table
from mmmcia.datasets.readers.table import Table
from mmmcia.retrieval.additions import Changes
from mmmcia.retrieval.entries import ImagePaths
from mmmcia.retrieval.gallery import (
    Gallery,
    Matches,
    add_to_gallery,
    check_gallery,
    file_digest,
    merge_into_gallery,
    read_header,
)
from mmmcia.structures import Crops
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike

if TYPE_CHECKING:
    from mmmcia.apis.model import Image, Model

ENTRY_COLUMNS = ("image", "identity", "camera")
RESULT_COLUMNS = ("query", "rank", *ENTRY_COLUMNS, "score", "result")


@dataclass(frozen=True)
class Match:
    """One gallery entry, as an answer to a query."""

    image: str
    identity: str
    camera: str
    score: float  #: cosine similarity
    is_match: bool | None  #: whether the score reaches the fitted cut; None if the model has none


def index(
    model: "Model",
    gallery: PathLike,
    images: "Sequence[Image]",
    *,
    identities: Sequence[str] | None = None,
    cameras: Sequence[str] | None = None,
    names: Sequence[str] | None = None,
) -> int:
    """Add crops to a gallery folder, creating it if need be, and return its new size.

    A file's crop is stored once, wherever the file lies. Arrays need ``names``, and an entry then replaces
    an earlier one of its name. Whatever is replaced is named in a warning.
    """
    files = [Path(image).absolute() for image in images if isinstance(image, str | os.PathLike)]
    if len(files if names is None else names) != len(images):
        raise InputError("arrays need names, one for each image")
    check_gallery(Path(gallery), model.fingerprint, model.width)
    return add_to_gallery(
        gallery,
        model.embed(images, cameras),
        list(map(str, files)) if names is None else names,
        identities,
        cameras,
        model=model.fingerprint,
        cut=model.cut,
        digests=list(map(file_digest, files)) if names is None else None,
    )


def search(
    model: "Model",
    gallery: PathLike | Gallery,
    images: "Sequence[Image]",
    *,
    cameras: Sequence[str] | None = None,
    top_k: int = 5,
) -> list[list[Match]]:
    """For each query crop, the most alike entries, best first. Pass an open `Gallery` to search it often."""
    entries = gallery if isinstance(gallery, Gallery) else Gallery.open(gallery)
    found = entries.search(model.embed(images, cameras), model=model.fingerprint, top_k=top_k)
    return list(_lists(entries, found))


def _lists(gallery: Gallery, found: Matches) -> Iterator[list[Match]]:
    for indices, scores, matched in zip(found.indices, found.scores, found.matched, strict=True):
        crops = gallery.crops(indices)
        verdicts = [None] * len(crops) if gallery.cut is None else matched.tolist()
        yield list(map(Match, crops.images, crops.identities, crops.cameras, scores.tolist(), verdicts))


def index_crops(
    source: Table | PathLike, load_model: ModelLoader, gallery: PathLike, split: str | None = None
) -> tuple[int, Changes]:
    """``mmmcia index`` on a table or an embedding file: how many crops came, and what they changed."""
    embedded = _embedded(source, load_model, Path(gallery), split)
    crops = embedded.crops
    return len(crops), merge_into_gallery(
        gallery,
        embedded.embeddings,
        crops.images,
        crops.identities,
        crops.cameras,
        model=embedded.model,
        cut=embedded.cut,
        digests=embedded.digests,
        typed_absolute=embedded.typed_absolute,
        from_folders=embedded.from_folders,
    )


@dataclass(frozen=True, eq=False)
class Search:
    """The results of searching a gallery for a table's crops."""

    queries: EmbeddedCrops
    gallery: Gallery
    found: Matches

    def rows(self, folder: PathLike) -> Iterator[tuple[Any, ...]]:
        """The `RESULT_COLUMNS` of each result, with paths as a file in ``folder`` should spell them."""
        paths = ImagePaths(folder)
        names = paths.portable(self.queries.crops.images.tolist(), self.queries.typed_absolute)
        verdicts = {True: "match", False: "no match", None: ""}
        for name, indices, results in zip(
            names, self.found.indices, _lists(self.gallery, self.found), strict=True
        ):
            images = paths.portable(
                (result.image for result in results), self.gallery.typed_absolute(indices)
            )
            for rank, (image, result) in enumerate(zip(images, results, strict=True), 1):
                labels = image, result.identity, result.camera
                yield name, rank, *labels, f"{result.score:.4f}", verdicts[result.is_match]

    def write_report(self, path: PathLike, provenance: Mapping[str, str] | None) -> None:
        from mmmcia.visualization.rankings import Ranking  # Matplotlib is slow to import
        from mmmcia.visualization.report import write_retrieval_report

        queries, gallery, indices = self.queries.crops, self.gallery, self.found.indices
        same = gallery.identities[indices] == queries.identities.astype(object)[:, None]
        entries = Crops(gallery.images, gallery.identities, gallery.cameras)
        ranking = Ranking(queries, entries, indices, self.found.scores, same, gallery.cut)
        write_retrieval_report(path, ranking, provenance={**(provenance or {}), "fingerprint": gallery.model})


def search_crops(
    source: Table | PathLike,
    load_model: ModelLoader,
    gallery: PathLike,
    *,
    split: str | None = None,
    top_k: int = 5,
    out: PathLike | None = None,
    report: PathLike | None = None,
    provenance: Mapping[str, str] | None = None,
) -> Search:
    """``mmmcia search`` on a table or an embedding file. ``provenance`` goes at the top of the report."""
    for output in filter(None, (out, report)):
        check_output(output)
    read_header(Path(gallery))
    queries = _embedded(source, load_model, Path(gallery), split)
    entries = Gallery.open(gallery)
    result = Search(queries, entries, entries.search(queries.embeddings, model=queries.model, top_k=top_k))
    if out:
        write_table(out, RESULT_COLUMNS, result.rows(Path(out).parent))
    if report:
        result.write_report(report, provenance)
    return result


def list_entries(
    gallery: PathLike, identities: Sequence[str] = (), out: PathLike | None = None
) -> list[tuple[str, str, str]]:
    """The image, identity and camera of all entries, or of some identities', also saved to ``out``.

    Paths start at the folder of ``out``, or else at the working folder.
    """
    entries = Gallery.open(gallery)
    wanted = set(identities)
    index = np.flatnonzero([not wanted or identity in wanted for identity in entries.identities])
    crops, paths = entries.crops(index), ImagePaths(Path(out or ".").parent)
    images = paths.portable(crops.images, entries.typed_absolute(index))
    rows = list(zip(images, crops.identities, crops.cameras, strict=True))
    if out:
        check_output(out)
        write_table(out, ENTRY_COLUMNS, rows)
    return rows


def _embedded(
    source: Table | PathLike, load_model: ModelLoader, gallery: Path, split: str | None
) -> EmbeddedCrops:
    def load_checked() -> "Model":
        """A model that the gallery would refuse is refused before it embeds anything."""
        model = load_model()
        check_gallery(gallery, model.fingerprint, model.width)
        return model

    return (
        embed_crops(source, load_checked, split) if isinstance(source, Table) else EmbeddedCrops.load(source)
    )
