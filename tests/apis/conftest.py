import pytest

from mmmcia.apis import load_model
from mmmcia.datasets.readers.messytable import read_messytable


@pytest.fixture(scope="module")
def scene(scenes_root):
    return read_messytable(scenes_root / "labels/test.json")[0]


@pytest.fixture(scope="module")
def model(trained):
    return load_model(trained("association"), precision="fp32")
