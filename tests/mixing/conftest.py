import pytest
from mixing.set_ups import Data


@pytest.fixture
def data(crops_table, scenes_root):
    return Data(crops_table, scenes_root)
