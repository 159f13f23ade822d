"""Galleries from Python."""

import pytest

from mmmcia.apis import index, load_model, search
from mmmcia.datasets.readers.table import read_table
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import read_image


def test_search_finds_what_was_indexed_and_refuses_another_model(trained, model, crops_table):
    crops, reid = read_table(crops_table).crops(), load_model(trained("retrieval"))
    assert index(reid, "g", crops.images[:5], identities=crops.identities[:5]) == 5
    assert index(reid, "g", [read_image(crops.images[9])], names=["from memory"]) == 6
    first, second = search(reid, "g", [crops.images[3], crops.images[9]], top_k=2)
    assert (first[0].image, first[0].identity, first[0].is_match) == (
        crops.images[3],
        crops.identities[3],
        True,
    )
    assert second[0].image == "from memory" and second[0].score == pytest.approx(1, abs=1e-3)
    with pytest.raises(InputError, match="model"):
        search(model, "g", crops.images[:1], cameras=["1"])
