"""Reading JSON and arrays without running code from them, and writing outputs whole or not at all."""

import json
import os
import re
import shutil
import tokenize
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from types import UnionType
from typing import IO, Any, TypeVar, overload

import msgspec
import numpy as np

from mmmcia.utils.errors import InputError

T = TypeVar("T")
PathLike = str | os.PathLike[str]

# What zipfile, its decompressors and NumPy's header parser raise; a false shape ends in the last two.
_DAMAGED_ARCHIVE = (
    *(zipfile.BadZipFile, RuntimeError, EOFError, zlib.error),
    *(ValueError, TypeError, SyntaxError, tokenize.TokenError, OverflowError, MemoryError),
)
_NOT_TEXT = {
    ".xlsx .xlsm .xlsb .xls .ods .numbers": 'a workbook; export its sheet as "CSV UTF-8"',
    ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .mts .ts .wmv .flv .h264": "a video, which mmmcia track reads",
    ".zip .tar .gz .tgz .bz2 .xz .7z .rar": "an archive; unpack it first",
    ".parquet .feather .h5 .mat .pkl .pickle .npy .npz .pth .db .pdf .docx": "a binary file; text is needed",
}


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a binary file that takes the place of ``path`` only once it is complete and on disk.

    A file that it replaces hands on its permissions, so that a private one stays private.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path}: this is a folder or a device; name a file to write")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name[:50]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            with suppress(OSError):  # there is no such file, or its disk keeps no permissions
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(partial)):
            raise  # not about this file: whatever makes the content may read others
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def same_file(first: Path, second: Path) -> bool:
    """Under any link or spelling. Neither needs to exist yet."""
    both_exist = first.exists() and second.exists()
    return first.samefile(second) if both_exist else first.resolve() == second.resolve()


def relative_path(path: PathLike, folder: PathLike) -> str:
    """``path`` from ``folder``, with forward slashes. On another Windows drive it stays absolute."""
    return (_way_to(Path(path).absolute().parent, Path(folder).absolute()) / Path(path).name).as_posix()


@lru_cache(maxsize=4096)
def _way_to(target: Path, start: Path) -> Path:
    """Through links as they are spelled, unless ".." would then lead elsewhere: it follows a link first."""
    try:
        way = Path(os.path.relpath(target, start))
        arrives = (start / way).resolve() == target.resolve()
        return way if arrives else Path(os.path.relpath(target.resolve(), start.resolve()))
    except ValueError:
        return target


def list_files(folder: PathLike, suffixes: tuple[str, ...], recursive: bool = False) -> list[Path]:
    """The sorted files with one of these lower-case suffixes. Hidden files and folders are left out."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted((e for e in listing if not e.name.startswith(".")), key=lambda e: e.name)
        files = []
        for entry in entries:
            if not entry.is_dir():
                files += [Path(entry)] if entry.name.lower().endswith(suffixes) else []
            # A link to a folder above would never end.
            elif recursive and not Path(folder).resolve().is_relative_to(Path(entry).resolve()):
                files += list_files(entry, suffixes, recursive)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
    return files


def read_text(path: PathLike) -> str:
    """Read UTF-8 text, with or without a byte-order mark. Line ends are left as they are."""
    for suffixes, kind in _NOT_TEXT.items():
        if Path(path).suffix.lower() in suffixes.split():
            raise InputError(f"{path}: this is {kind}")
    try:
        text = Path(path).read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text (a zero byte); save the file as UTF-8")
    return text


@overload
def read_json(path: PathLike, schema: type[T]) -> T: ...
@overload
def read_json(path: PathLike, schema: UnionType) -> Any: ...
def read_json(path: PathLike, schema: Any) -> Any:
    """Read JSON into a msgspec type. Unknown fields are skipped; a wrong one is named by its place."""
    text = read_text(path)
    try:
        return msgspec.json.decode(text, type=schema, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        if not (match := re.search(r" \(byte ([0-9]+)\)", str(error))):
            raise InputError(f"{path}: {error}") from error
        # An editor shows lines, and the text there gives away the usual cause: NaN, as Python writes it.
        data, start = text.encode(), int(match[1])
        line, found = data.count(b"\n", 0, start) + 1, data[start : start + 20].decode(errors="replace")
        raise InputError(f"{path}, line {line}: {error} at {found!r}") from error


def write_json(path: PathLike, content: Any) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False).encode() + b"\n")


def read_arrays(path: PathLike, required: tuple[str, ...] = ()) -> dict[str, np.ndarray]:
    """Read every array of an ``.npz``. Pickled arrays are refused."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = {name: value for name, value in archive.items() if isinstance(value, np.ndarray)}
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except _DAMAGED_ARCHIVE as error:
        raise InputError(f"{path}: not a whole .npz file of numbers and strings ({error})") from error
    if missing := [name for name in required if name not in arrays]:
        raise InputError(f"{path}: no array named {', '.join(missing)}; it holds {', '.join(arrays)}")
    return arrays


def write_arrays(path: PathLike, **arrays: Any) -> None:
    with atomic_write(path) as file:
        np.savez(file, **arrays)
