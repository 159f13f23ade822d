"""Images whose header is sound and whose pixels are not. A table itself reads only the headers."""

from concurrent.futures import ThreadPoolExecutor

from mmmcia.datasets.readers.table import Table
from mmmcia.datasets.readers.table_checks import first_rows
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import image_size, read_image
from mmmcia.utils.progress import progress


def damaged_images(table: Table) -> tuple[dict[str, str], dict[str, str]]:
    """Each one's row and cause, by its path: those that embedding would read, and those without a box."""
    rows = {path: row for path, row in first_rows(table.image_paths).items() if path}
    with ThreadPoolExecutor() as pool:
        causes = progress(pool.map(_damage, rows), "Checking images", len(rows))
        found = {
            path: f"{table.where(rows[path])}: {cause}"
            for cause, path in zip(causes, rows, strict=True)
            if cause
        }
    if table.kind != "scenes" or not found:
        return found, {}
    boxed = {path for path, has_box in zip(table.image_paths, table.has_box(), strict=True) if has_box}
    unused = {path: found.pop(path) for path in list(found) if path not in boxed}
    return found, unused


def _damage(path: str) -> str:
    try:
        image_size(path)
    except InputError:
        return ""  # `Table.problems` has it
    try:
        read_image(path, reduction=8)
    except InputError as error:
        return str(error)
    return ""
