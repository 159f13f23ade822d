"""What adding crops does to the entries that a gallery already has.

A crop is known by its file's bytes, wherever the file lies. Where a digest is missing, as in format 1,
it is known by its file name and embedding. An entry that is no file is known by its name.
"""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from mmmcia.retrieval.embedded import Vectors
from mmmcia.retrieval.entries import OVERWRITTEN, Entry, ImagePaths
from mmmcia.retrieval.store import Store
from mmmcia.utils.blocks import blocks
from mmmcia.utils.errors import InputError

SAME_CROP_COSINE = 0.995  # one crop's embeddings in bf16 and fp32 agree to about 0.999
_ROWS_AT_ONCE = 1024


@dataclass
class Changes:
    """What one addition did.

    Attributes:
        size: The gallery's entries afterwards.
        known: The crops that were there already, or came twice, and are stored once.
        moved: Those of them that were there under another path, and now have the new one.
        replaced: An image and a sentence, for each label or embedding that gave way and each clash.
    """

    size: int = 0
    known: int = 0
    moved: int = 0
    replaced: list[tuple[str, str]] = field(default_factory=list)


class Addition:
    """New entries and their embeddings, to be merged into a store.

    With ``from_folders``, the labels are only the names of folders, and give way to stated ones.
    """

    def __init__(
        self, store: Store, paths: ImagePaths, entries: Sequence[Entry], vectors: Vectors, from_folders: bool
    ) -> None:
        self._store, self._paths, self._vectors, self._from_folders = store, paths, vectors, from_folders
        self._real_folder = cache(lambda folder: os.path.realpath(paths.absolute(folder)))
        self._changes = Changes()
        self._new = self._without_copies(entries)  # by row of `vectors`
        self._held: dict[int, Entry] = {}  # by id: the entries that a new one could concern
        if store.size():
            names = {entry.name + end for entry in entries for end in ("", OVERWRITTEN)}
            self._held = store.entries(name=names, digest={entry.digest for entry in entries} - {""})

    def apply(self) -> Changes:
        """A crop that is there already keeps its labels where the new ones are blank, and goes last."""
        kept_embeddings, gone, renamed = {}, set(), {}
        for row, ids in self._same_crops().items():
            self._changes.known += 1
            if all(self._place(self._held[n]) != self._place(self._new[row]) for n in ids):
                self._move(row, self._held[ids[-1]])
            if not self._new[row].camera and self._held[ids[-1]].camera:
                kept_embeddings[row] = self._store.embeddings(ids[-1:])[0]  # the model may read the camera
            for n in reversed(ids):
                old, new = self._held[n], self._new[row]
                self._new[row] = self._with_labels(new, old)._replace(digest=new.digest or old.digest)
            gone.update(ids)
        for row, n in self._reused_names(gone):
            old, new = self._held[n], self._new[row]
            if old.folder is None or old.identity in ("", new.identity):
                self._say(new, "replaced an earlier crop of this name")
                if old.folder is None or old.identity:
                    self._new[row] = self._with_labels(new, old)
                gone.add(n)
            else:
                renamed[n] = old.name + OVERWRITTEN
                self._say(new, f"holds a new crop; that of identity {old.identity} stays as {renamed[n]}")
        self._store.delete(gone)
        self._store.rename(renamed)
        self._store.append(self._new.values(), self._embeddings(kept_embeddings))
        self._changes.size = self._store.size()
        return self._changes

    def _move(self, row: int, old: Entry) -> None:
        """A crop takes its new path, unless that leads nowhere, as from an embedding file that was moved."""
        if Path(self._image(self._new[row])).exists() or not Path(self._image(old)).exists():
            self._changes.moved += 1
        else:
            self._new[row] = self._new[row]._replace(folder=old.folder, name=old.name)

    def _without_copies(self, entries: Sequence[Entry]) -> dict[int, Entry]:
        """Of the entries for one crop or one name, the last, with any labels that only the others have."""
        rows: dict[object, int] = {}
        kept: dict[int, Entry] = {}
        for row, entry in enumerate(entries):
            key = entry.digest or self._place(entry)
            if key in rows:
                copy = kept.pop(rows[key])
                if entry.digest and len({copy.identity, entry.identity} - {""}) > 1:
                    raise InputError(
                        f"{self._image(copy)} and {self._image(entry)} are the same picture, with the "
                        f"identities {copy.identity} and {entry.identity}; correct or leave out one"
                    )
                entry = self._with_labels(entry, copy)
                self._changes.known += 1
            rows[key], kept[row] = row, entry
        return kept

    def _same_crops(self) -> dict[int, list[int]]:
        """For each new row that has any, the ascending ids of the entries that hold its crop."""
        if not self._held:
            return {}
        row_of = {entry.digest: row for row, entry in self._new.items() if entry.digest}
        rows = {n: row_of[old.digest] for n, old in self._held.items() if old.digest in row_of}
        for row, n in self._same_embeddings([n for n in self._held if n not in rows]):
            old, new = self._held[n], self._new[row]
            if self._place(old) == self._place(new) or (n not in rows and self._may_have_moved(old, new)):
                rows[n] = row
        found = defaultdict(list)
        for n in sorted(rows):
            found[rows[n]].append(n)
        return found

    def _same_embeddings(self, ids: list[int]) -> Iterator[tuple[int, int]]:
        """Pairs of a row and one of ``ids``, of one name and embedding, that digests can't tell apart."""
        rows_of, ids_of = defaultdict(list), defaultdict(list)
        for row, entry in self._new.items():
            rows_of[entry.name].append(row)
        all_digests = all(entry.digest for entry in self._new.values())
        for n in ids:
            if not (all_digests and self._held[n].digest):
                ids_of[self._held[n].name.removesuffix(OVERWRITTEN)].append(n)
        for name, named in ids_of.items():
            stored = self._store.embeddings(named)
            for block in blocks(len(rows_of[name]), _ROWS_AT_ONCE):
                rows = rows_of[name][block]
                for row, n in np.argwhere(self._unit(rows) @ stored.T >= SAME_CROP_COSINE).tolist():
                    if not (self._new[rows[row]].digest and self._held[named[n]].digest):
                        yield rows[row], named[n]

    def _may_have_moved(self, old: Entry, new: Entry) -> bool:
        """Whether nothing speaks against two files of one name and embedding being one crop."""
        if old.folder is None or new.folder is None:
            return False
        files = self._image(old), self._image(new)
        if all(Path(file).is_file() for file in files):
            return filecmp.cmp(*files, shallow=False)
        return self._from_folders or len({old.identity, new.identity} - {""}) < 2

    def _reused_names(self, same: set[int]) -> list[tuple[int, int]]:
        """Pairs of a new row and the id of another crop that has its path or name."""
        others = {n: self._place(old) for n, old in self._held.items() if n not in same}
        row_at = {self._place(entry): row for row, entry in self._new.items()} if others else {}
        return [(row_at[place], n) for n, place in others.items() if place in row_at]

    def _with_labels(self, new: Entry, old: Entry) -> Entry:
        labels = {}
        for label in ("identity", "camera"):
            before, after = getattr(old, label), getattr(new, label)
            if before and after and before != after:
                if self._from_folders and before != Path(self._image(old)).parent.name:
                    after = before
                else:
                    self._say(new, f"{label} {before} became {after}")
            labels[label] = after or before
        return new._replace(**labels)

    def _embeddings(self, kept: dict[int, np.ndarray]) -> Iterator[np.ndarray]:
        rows = list(self._new)
        for block in blocks(len(rows), _ROWS_AT_ONCE):
            embeddings = self._unit(rows[block])
            for index, row in enumerate(rows[block] if kept else ()):
                embeddings[index] = kept.get(row, embeddings[index])
            yield embeddings

    def _unit(self, rows: list[int]) -> np.ndarray:
        return self._vectors.values[rows] * self._vectors.scales[rows, None]

    def _place(self, entry: Entry) -> tuple[str | None, str]:
        """Equal for all spellings of one path."""
        return None if entry.folder is None else self._real_folder(entry.folder), entry.name

    def _image(self, entry: Entry) -> str:
        return self._paths.join(entry.folder, entry.name)

    def _say(self, entry: Entry, what: str) -> None:
        self._changes.replaced.append((self._image(entry), what))
