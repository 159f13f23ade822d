"""A saved gallery that can be searched, added to and removed from."""

import hashlib
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mmmcia.retrieval import format1, store
from mmmcia.retrieval.additions import Addition, Changes
from mmmcia.retrieval.embedded import Vectors
from mmmcia.retrieval.entries import OVERWRITTEN, Entry, Header, ImagePaths
from mmmcia.retrieval.neighbours import nearest_vectors
from mmmcia.structures import Crops
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike

Column = Sequence[str] | np.ndarray
_CHANGES_IN_A_WARNING = 10


@dataclass(frozen=True, eq=False)
class Matches:
    """Each query's best entries, best first, with ties in gallery order. All are (Q, min(top_k, size)).

    Attributes:
        indices: int64 positions in the gallery's label columns.
        scores: float32 cosine similarities.
        matched: Whether each score reaches the cut; all true in a gallery without one.
    """

    indices: np.ndarray
    scores: np.ndarray
    matched: np.ndarray


class Gallery:
    """A gallery as it stood when it was opened, held in memory.

    Attributes:
        model: The fingerprint of the model that made the embeddings.
        cut: The cosine similarity under which an entry is no match, or None.
        identities, cameras: (size,) objects of type str, where "" is unknown.
    """

    def __init__(self, folder: Path, header: Header, columns: Sequence[Any], embeddings: np.ndarray) -> None:
        self.model, self.cut = header.model, header.cut
        self._folder, self._header, self._paths = folder, header, ImagePaths(folder)
        self._folders, self._names, self.identities, self.cameras = (np.array(c, object) for c in columns)
        ones = np.ones(len(embeddings), np.float32)
        self._vectors = Vectors(embeddings, ones, ones)

    @classmethod
    def open(cls, path: PathLike) -> "Gallery":
        """Read and verify a gallery of any format. Nothing is written, so the folder may be read-only."""
        folder = Path(path)
        with store.reading(folder) as stored:
            if stored:
                return cls(folder, stored.header(), stored.columns(), stored.embeddings())
        try:
            header, (entries, embeddings) = read_header(folder), format1.read_entries(folder)
        except InputError:
            with store.reading(folder) as stored:
                if not stored:
                    raise
            return cls.open(folder)  # a writer has just migrated it
        return cls(folder, header, [[entry[n] for entry in entries] for n in range(4)], embeddings)

    def __len__(self) -> int:
        return len(self._names)

    @cached_property
    def images(self) -> np.ndarray:
        """(size,) objects of type str: a file's absolute path, or the name that an entry was given."""
        return self.crops(slice(None)).images

    def crops(self, index: np.ndarray | slice) -> Crops:
        """The images and labels of some entries."""
        images = list(map(self._paths.join, self._folders[index], self._names[index]))
        return Crops(np.array(images, object), self.identities[index], self.cameras[index])

    def typed_absolute(self, index: np.ndarray | slice) -> list[bool]:
        """Whether each of some entries was stored under an absolute path, as the user typed it."""
        return list(map(cache(lambda folder: Path(folder or "").is_absolute()), self._folders[index]))

    def search(self, embeddings: np.ndarray, *, model: str, top_k: int = 5) -> Matches:
        """Find the entries most like each of ``embeddings`` (Q, D), which ``model`` made."""
        if top_k < 1:
            raise InputError(f"the number of results must be at least 1, not {top_k}")
        queries = Vectors.checked(embeddings, "query embeddings")
        _check_model(self._folder, self._header, model, queries.width)
        indices, distances = nearest_vectors(queries, self._vectors, top_k, "cosine")
        scores = (1 - distances).clip(-1, 1)
        return Matches(indices, scores, scores >= (-1 if self.cut is None else self.cut))


def add_to_gallery(
    path: PathLike,
    embeddings: np.ndarray,
    images: Column,
    identities: Column | None,
    cameras: Column | None,
    *,
    model: str,
    cut: float | None,
    digests: Column | None = None,
) -> int:
    """`merge_into_gallery` for a program: warn of whatever was replaced, and return the new size."""
    changes = merge_into_gallery(
        path, embeddings, images, identities, cameras, model=model, cut=cut, digests=digests
    )
    if changes.replaced:
        lines = [f"{image}: {what}" for image, what in changes.replaced[:_CHANGES_IN_A_WARNING]]
        warnings.warn(f"{path}: {len(changes.replaced):,} changed\n" + "\n".join(lines), stacklevel=2)
    return changes.size


def merge_into_gallery(
    path: PathLike,
    embeddings: np.ndarray,
    images: Column,
    identities: Column | None,
    cameras: Column | None,
    *,
    model: str,
    cut: float | None,
    digests: Column | None = None,
    typed_absolute: Sequence[bool] | None = None,
    from_folders: bool = False,
) -> Changes:
    """Add entries to the gallery in the folder ``path``, creating it if need be: all of them, or none.

    Args:
        embeddings: (n, D), stored at unit length.
        images: (n,) absolute paths of files, which are stored relative to the gallery, or other names.
        identities, cameras: (n,) labels, or None if unknown. A blank one never replaces a known one.
        model: The fingerprint of the model. A gallery takes one model's embeddings only.
        cut: The cosine similarity under which an entry is no match. None keeps the gallery's.
        digests: (n,) the files' `file_digest`, by which a crop is known wherever it lies.
        typed_absolute: (n,) which paths to store as they are.
        from_folders: The labels are only the names of folders, and replace no stated ones.
    """
    folder, paths = Path(path), ImagePaths(path)
    vectors = Vectors.checked(embeddings, "embeddings")
    columns = {"images": images, "identities": identities, "cameras": cameras, "digests": digests}
    names, *labels = (_as_text(name, column, len(vectors)) for name, column in columns.items())
    places = map(paths.split, names, typed_absolute or [False] * len(names))
    entries = [Entry(*place, *rest) for place, *rest in zip(places, *labels, strict=True)]
    if cut is not None and not -1 <= cut <= 1:
        raise InputError(f"the cut is a cosine similarity, from -1 to 1, not {cut}")
    check_gallery(folder, model, vectors.width)
    with store.writing(folder, Header(model, vectors.width, None)) as stored:
        _check_model(folder, stored.header(), model, vectors.width)  # another writer may have created it
        if cut is not None:
            stored.set_cut(float(cut))
        return Addition(stored, paths, entries, vectors, from_folders).apply()


def remove_from_gallery(
    path: PathLike, *, identities: Sequence[str] = (), images: Sequence[PathLike] = ()
) -> int:
    """Erase entries from the gallery and from the disk, and return how many. The images are left alone.

    Args:
        identities: Remove all entries of these.
        images: Remove the entries of these files, of the files in these folders, and of these names.
            A file need not exist any more; if it does, its crop is found under any other path too.

    Raises:
        InputError: One of them matches no entry. Nothing is removed then.
    """
    folder = Path(path)
    if isinstance(identities, str) or isinstance(images, str | os.PathLike):
        raise InputError("give lists of identities and images")
    identities, names = list(map(str, identities)), list(map(str, images))
    if not (identities or names) or "" in identities + names:  # a script's unset variable must erase nothing
        raise InputError("name an identity or an image to remove, and no blank one")
    with store.writing(folder, read_header(folder)) as stored:
        held = stored.entries() if names else stored.entries(identity=identities)
        found = _matching(held, ImagePaths(folder), identities, names)
        if missing := [wanted for wanted, ids in found.items() if not ids]:
            raise InputError(f"{folder}: no entry has {', '.join(missing)}; nothing was removed")
        ids = set().union(*found.values())
        stored.erase(ids)
    return len(ids)


def _matching(
    held: dict[int, Entry], paths: ImagePaths, identities: list[str], images: list[str]
) -> dict[str, set[int]]:
    """For each identity and image, in words, the ids of its entries."""
    found: dict[str, set[int]] = {}
    wanted: dict[object, set[int]] = {}  # the same sets, under each key by which an entry can match
    for identity in identities:
        wanted["identity", identity] = found[f"the identity {identity!r}"] = set()
    for image in images:
        file = Path(image)
        keys: list[object] = [(None, image), file.resolve(), (file.parent.resolve(), file.name)]
        keys += [("digest", file_digest(file))] if file.is_file() else []
        shared = next((wanted[key] for key in keys if key in wanted), set())
        found[f"the image {image!r}"] = shared
        wanted |= dict.fromkeys(keys, shared)

    @cache
    def look_up(folder: str | None) -> tuple[Path | None, list[Path]]:
        """The real folder, and the wanted folders that hold it."""
        if folder is None:
            return None, []
        real = Path(paths.absolute(folder)).resolve()
        return real, [above for above in (real, *real.parents) if above in wanted]

    for n, entry in held.items():
        real, above = look_up(entry.folder)
        names = (real, entry.name), (real, entry.name.removesuffix(OVERWRITTEN))
        for key in (("identity", entry.identity), ("digest", entry.digest), *names, *above):
            if key in wanted:
                wanted[key].add(n)
    return found


def file_digest(path: PathLike) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:32]


def read_header(folder: Path) -> Header:
    if (header := _header(folder)) is None:
        raise InputError(f"{folder}: not a gallery, which is a folder that holds {store.DATABASE}")
    return header


def check_gallery(folder: Path, model: str, width: int) -> None:
    """Raise unless ``folder`` is a gallery of this model, or a new one can be made there."""
    if (header := _header(folder)) is not None:
        _check_model(folder, header, model, width)
    elif folder.exists():
        names = [path.name for path in folder.iterdir()] if folder.is_dir() else [folder.name]
        others = [name for name in names if not name.startswith((".", "gallery.lock"))]
        if not folder.is_dir() or (others and store.DATABASE not in names):
            raise InputError(f"{folder}: not a gallery, nor an empty folder to make one in")


def _header(folder: Path) -> Header | None:
    """Format 1 is tried first: while a gallery is migrated, its manifest goes after its database is whole."""
    first: Header | InputError | None
    try:
        first = format1.read_header(folder) if (folder / format1.MANIFEST).is_file() else None
    except InputError as error:
        first = error
    with store.reading(folder) as stored:
        if stored:
            return stored.header()
    if isinstance(first, InputError):
        raise first
    return first


def _as_text(name: str, column: Column | None, rows: int) -> list[str]:
    if column is None:
        return [""] * rows
    if len(column) != rows:
        raise InputError(f"{len(column)} {name} were given for {rows} embeddings")
    return list(map(str, column.tolist() if isinstance(column, np.ndarray) else column))


def _check_model(folder: Path, header: Header, model: str, width: int) -> None:
    if model != header.model:
        raise InputError(
            f"{folder}: the gallery holds embeddings of model {header.model}, not of {model}. "
            "Use that model, or index the images into a new gallery"
        )
    if width != header.width:
        raise InputError(f"{folder}: the gallery's embeddings are {header.width} wide, and these {width}")
