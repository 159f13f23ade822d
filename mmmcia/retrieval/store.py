"""A gallery on disk: one SQLite database in the gallery's folder. Each change is one transaction."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from mmmcia.retrieval import format1
from mmmcia.retrieval.entries import Entry, Header
from mmmcia.utils.blocks import blocks
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike

FORMAT_VERSION = 2
DATABASE = "gallery.sqlite"
_WAIT_SECONDS = 3600  # for another writer, or for readers to finish
_ROWS_AT_ONCE = 128
# Embeddings have a table of their own, so that a search of the labels reads a twentieth of the file.
_SCHEMA = (
    "CREATE TABLE gallery (model TEXT NOT NULL, width INTEGER NOT NULL, cut REAL,"
    " removals INTEGER NOT NULL DEFAULT 0, removals_vacuumed INTEGER NOT NULL DEFAULT 0)",
    "CREATE TABLE entries (id INTEGER PRIMARY KEY, folder TEXT, name TEXT NOT NULL,"
    " identity TEXT NOT NULL, camera TEXT NOT NULL, digest TEXT NOT NULL)",
    "CREATE TABLE embeddings (id INTEGER PRIMARY KEY, embedding BLOB NOT NULL, checksum INTEGER NOT NULL)",
)
_AMONG = "IN (SELECT value FROM json_each(?))"


class Store:
    """The database, within one transaction. Entries are in the order of their ids."""

    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self._path, self._database, self._execute = path, database, database.execute

    @property
    def is_blank(self) -> bool:
        """Whether no transaction has ever finished in it."""
        (version,) = self._execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise InputError(f"{self._path}: format {version} needs a newer mmmcia")
        return version == 0

    def create(self, header: Header) -> None:
        for statement in (*_SCHEMA, f"PRAGMA user_version = {FORMAT_VERSION}"):
            self._execute(statement)
        self._execute("INSERT INTO gallery (model, width, cut) VALUES (?, ?, ?)", header)

    def header(self) -> Header:
        return Header(*self._execute("SELECT model, width, cut FROM gallery").fetchone())

    def size(self) -> int:
        return self._execute("SELECT count(*) FROM entries").fetchone()[0]

    def columns(self) -> list[list[Any]]:
        """The folders, names, identities and cameras. One JSON text each is twice as quick as rows."""
        arrays = ", ".join(f"json_group_array({name})" for name in Entry._fields[:4])
        texts = self._execute(f"SELECT {arrays} FROM (SELECT * FROM entries ORDER BY id)").fetchone()
        return list(map(json.loads, texts))

    def entries(self, **wanted: Iterable[str]) -> dict[int, Entry]:
        """By id, the entries that have one of the ``wanted`` values in any field; all, if none is named."""
        condition = " OR ".join(f"{field} {_AMONG}" for field in wanted) or "1"
        values = [json.dumps(list(each), ensure_ascii=False) for each in wanted.values()]
        rows = self._execute(f"SELECT * FROM entries WHERE {condition} ORDER BY id", values)
        return {row[0]: Entry._make(row[1:]) for row in rows}

    def embeddings(self, ids: Sequence[int] | None = None) -> np.ndarray:
        """(n, D) float32 for ascending ``ids``, or for all entries. Their checksums are verified."""
        condition, values = ("", []) if ids is None else (f"WHERE id {_AMONG}", [json.dumps(ids)])
        rows = self._execute(f"SELECT embedding, checksum FROM embeddings {condition} ORDER BY id", values)
        embeddings = np.empty((self.size() if ids is None else len(ids), self.header().width), "<f4")
        for block in blocks(len(embeddings), _ROWS_AT_ONCE):
            try:
                blobs, checksums = zip(*rows.fetchmany(_ROWS_AT_ONCE), strict=True)
                embeddings[block] = np.frombuffer(b"".join(blobs), "<f4").reshape(embeddings[block].shape)
            except (ValueError, TypeError) as error:
                raise format1.damaged(self._path, "an embedding is missing or cut off") from error
            if _checksums(embeddings[block]) != list(checksums):
                raise format1.damaged(self._path, "an embedding does not match its checksum")
        return embeddings

    def append(self, entries: Iterable[Entry], embeddings: Iterable[np.ndarray]) -> None:
        """Add entries at the end, with their unit embeddings in (n, D) blocks."""
        # Both tables hold the same ids, so SQLite gives both the same next ones.
        self._database.executemany("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?)", entries)
        for block in embeddings:
            stored = np.ascontiguousarray(block, "<f4")
            rows = zip(stored, _checksums(stored), strict=True)
            self._database.executemany("INSERT INTO embeddings VALUES (NULL, ?, ?)", rows)

    def rename(self, names: dict[int, str]) -> None:
        self._database.executemany(
            "UPDATE entries SET name = ? WHERE id = ?", zip(names.values(), names, strict=True)
        )

    def delete(self, ids: Iterable[int]) -> None:
        listed = [json.dumps(list(ids))]
        for table in ("entries", "embeddings"):
            self._execute(f"DELETE FROM {table} WHERE id {_AMONG}", listed)

    def erase(self, ids: Iterable[int]) -> None:
        """Delete, and have the file rewritten: SQLite leaves old copies of rows in pages that it merged."""
        self.delete(ids)
        self._execute("UPDATE gallery SET removals = removals + 1")

    def set_cut(self, cut: float) -> None:
        self._execute("UPDATE gallery SET cut = ?", [cut])


@contextmanager
def reading(folder: Path) -> Iterator[Store | None]:
    """The store as it stands, or None if the folder has none: it may then hold format 1."""
    if not (folder / DATABASE).is_file():
        yield None
        return
    with _connect(folder / DATABASE) as database:
        database.execute("BEGIN")
        store = Store(folder / DATABASE, database)
        yield None if store.is_blank else store


@contextmanager
def writing(folder: Path, header: Header) -> Iterator[Store]:
    """The store, for changes that are all kept or all undone. Writers take turns.

    A gallery of format 1 is copied in within the same transaction, and its files stay until that has
    ended. A new gallery gets ``header``.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with _connect(folder / DATABASE) as database:
        for setting in ("page_size = 16384", "secure_delete = ON", "synchronous = EXTRA"):
            database.execute(f"PRAGMA {setting}")
        store = Store(folder / DATABASE, database)
        if not store.is_blank:
            _tidy(database, folder)
        database.execute("BEGIN IMMEDIATE")
        if store.is_blank:
            _fill(store, folder, header)
        yield store
        database.execute("COMMIT")
        _tidy(database, folder)


def _fill(store: Store, folder: Path, header: Header) -> None:
    if not (folder / format1.MANIFEST).exists():
        store.create(header)
        return
    store.create(format1.read_header(folder))
    entries, embeddings = format1.read_entries(folder)
    store.append(entries, [embeddings])


def _tidy(database: sqlite3.Connection, folder: Path) -> None:
    """Leave no second copy of any entry on the disk. What a killed writer left, the next one finishes."""
    # The manifest goes first, so that what remains of format 1 is never taken for a gallery.
    for path in [folder / format1.MANIFEST, *folder.iterdir()]:
        if format1.FILES.fullmatch(path.name):
            with suppress(FileNotFoundError):
                path.unlink()
    ((removals, vacuumed),) = database.execute("SELECT removals, removals_vacuumed FROM gallery").fetchall()
    if removals > vacuumed:
        database.execute("VACUUM")
        database.execute("UPDATE gallery SET removals_vacuumed = ?", [removals])


def refuse_gallery_file(output: PathLike) -> None:
    """Raise if ``output`` is, or would be taken for, one of the files that a gallery consists of."""
    path = Path(output).resolve()
    ours = path.name.lower().startswith(DATABASE) or format1.FILES.fullmatch(path.name.lower())
    if ours and any(path.with_name(name).is_file() for name in (DATABASE, format1.MANIFEST)):
        raise InputError(f"{output}: this name belongs to a gallery's own files; choose another")


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    """Closing the connection undoes a transaction that is still open."""
    try:
        with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)) as database:
            yield database
    except sqlite3.OperationalError as error:  # a full disk, or no right to write
        raise InputError(f"{path}: {error}") from error
    except sqlite3.DatabaseError as error:
        raise format1.damaged(path, error) from error
    except UnicodeEncodeError as error:
        name = error.object[max(0, error.start - 40) : error.end + 40]
        raise InputError(f"{path}: the name {name!r} is not valid Unicode text") from error


def _checksums(embeddings: np.ndarray) -> list[int]:
    """The sum of each row's 32-bit words. SQLite has none of its own, and this costs next to nothing."""
    return embeddings.view("<u4").sum(axis=1, dtype=np.uint32).tolist()
