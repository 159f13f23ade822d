"""A saved gallery of crops, and searching it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmmcia.apis.model import Image, Model, as_image
from mmmcia.retrieval.gallery import Gallery, add_to_gallery
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike


@dataclass(frozen=True)
class Match:
    """One gallery entry, as an answer to a query."""

    image: str
    identity: str
    camera: str
    score: float  # cosine similarity
    is_match: bool | None  # whether the score reaches the fitted cut; None if the model has none


def index(
    model: Model,
    gallery: PathLike,
    images: Sequence[Image],
    *,
    identities: Sequence[str] | None = None,
    cameras: Sequence[str] | None = None,
    names: Sequence[str] | None = None,
) -> int:
    """Add crops to a gallery folder, creating it if need be, and return its new size.

    An entry replaces an earlier one of the same name. A file's name is its absolute path, and arrays
    need ``names``.
    """
    if names is None:
        sources = list(map(as_image, images))
        names = [str(source.absolute()) for source in sources if isinstance(source, Path)]
    if len(names) != len(images):
        raise InputError("arrays need names, one for each image")
    embeddings = model.embed(images, cameras)
    return add_to_gallery(
        gallery, embeddings, names, identities, cameras, model=model.fingerprint, cut=model.cut
    )


def search(
    model: Model,
    gallery: PathLike | Gallery,
    images: Sequence[Image],
    *,
    cameras: Sequence[str] | None = None,
    top_k: int = 5,
) -> list[list[Match]]:
    """For each query crop, the most alike entries, best first. Pass an open `Gallery` to search it often."""
    entries = gallery if isinstance(gallery, Gallery) else Gallery.open(gallery)
    found = entries.search(model.embed(images, cameras), model=model.fingerprint, top_k=top_k)
    return [
        [
            Match(
                entries.images[i],
                entries.identities[i],
                entries.cameras[i],
                score,
                None if entries.cut is None else ok,
            )
            for i, score, ok in zip(*row, strict=True)
        ]
        for row in zip(found.indices.tolist(), found.scores.tolist(), found.matched.tolist(), strict=True)
    ]
