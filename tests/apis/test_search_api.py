"""Galleries from Python."""

import shutil

import numpy as np
import pytest
from support import ROOT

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


def test_a_format_1_gallery_of_the_general_encoder_is_searched_and_grows():
    y, x = np.indices((96, 96))
    planes = (
        [x * (n + 1) * 5 % 256, y * (7 - 2 * n) % 256, (x // (8 * n + 4) + y // 12) % 2 * 255]
        for n in range(4)
    )
    *stored, new = (np.stack(crop, 2).astype(np.uint8) for crop in planes)
    shutil.copytree(ROOT / "tests/stored/general_encoder_gallery_format_1", "g")
    general = load_model(precision="fp32")
    for _ in ("as stored", "migrated"):
        best = [results[0] for results in search(general, "g", stored)]
        assert [(m.identity, m.camera) for m in best] == [("van", "1"), ("bus", "2"), ("taxi", "")]
        assert [m.score for m in best] == pytest.approx([1] * 3, abs=1e-4)
        assert index(general, "g", [new], names=["d"]) == 4
