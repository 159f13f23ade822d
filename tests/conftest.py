from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def golden():
    """Generated inputs with the figures that the authors' evaluators and models give for them."""
    return ROOT / "tests" / "golden"


@pytest.fixture(scope="session")
def shared():
    """Look up other people's data in ``../shared``, and skip the test where it is absent."""

    def find(name):
        path = ROOT.parent / "shared" / name
        if not path.exists():
            pytest.skip(f"needs ../shared/{name}")
        return path

    return find
