import io

import pytest
from PIL import Image


@pytest.fixture(scope="session")
def put_image():
    """Write a blank PNG, whatever the name's suffix."""

    def put(path, size=(200, 100)):
        data = io.BytesIO()
        Image.new("L", size).save(data, "PNG")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.getvalue())
        return path

    return put


@pytest.fixture(scope="session")
def folder(tmp_path_factory, put_image):
    """A folder with three 200×100 images, and the 40×30 ``img/small.png``."""
    root = tmp_path_factory.mktemp("tables")
    for name in ("a.png", "b.png", "café.png"):
        put_image(root / "img" / name)
    put_image(root / "img" / "small.png", (40, 30))
    return root


@pytest.fixture(scope="session")
def save(folder):
    """Write text beside those images, line ends untouched."""

    def write(text, name="table.csv", encoding="utf-8"):
        (folder / name).write_bytes(text.encode(encoding))
        return folder / name

    return write
