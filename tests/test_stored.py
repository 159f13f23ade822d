"""Files that a release wrote open whole. The expected values are those that the release itself gave.

Never regenerate one. The other stored files are tested beside their readers: checkpoints in engine/,
galleries in retrieval/ and apis/, and rigs and solver weights in association/solver/.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import ROOT, figures

from mmmcia.apis import associate, load_model
from mmmcia.association.solver import Rig, SolverWeights
from mmmcia.retrieval.gallery import Gallery

STORED = ROOT / "tests" / "stored"
NAMES = ["007", "van", "taxi"]


@pytest.fixture
def crops():
    """Write the six images that the embedding files were made from."""
    random = np.random.RandomState(0)
    looks = random.randint(40, 216, (3, 4, 4, 3))
    files = [f"{name}_{camera}.png" for camera in "12" for name in NAMES]
    for file, look in zip(files, [*looks, *looks], strict=True):
        pixels = (look + random.randint(-40, 40, look.shape)).astype(np.uint8)
        Image.fromarray(pixels.repeat(10, 0).repeat(10, 1)).save(file)
    return files


def test_embedded_crops_of_0_1_0_are_scored_and_indexed(mmmcia, crops):
    mmmcia("score", "retrieval", STORED / "embed_crops_0.1.0.npz", "--out", "scores.json")
    assert figures("scores.json")["mAP"] == pytest.approx(72.2222)
    mmmcia("index", STORED / "embed_crops_0.1.0.npz", "--gallery", "g")
    gallery, model = Gallery.open("g"), load_model(STORED / "retrieval_format_1.pth", precision="fp32")
    assert [Path(image).name for image in gallery.images] == crops
    assert (gallery.identities.tolist(), gallery.cameras.tolist()) == (NAMES * 2, list("111222"))
    found = gallery.search(model.embed(crops[-1:]), model=model.fingerprint, top_k=2)
    assert (found.indices.tolist(), found.matched.tolist()) == ([[5, 2]], [[True, False]])
    np.testing.assert_allclose(found.scores, [[1, 0.7321]], atol=1e-3)


def test_embedded_boxes_of_0_1_0_are_scored(mmmcia):
    rows = [
        f"monday,{camera},{40 * place},0,{40 * place + 39},39,{name}"
        for camera in "12"
        for place, name in enumerate(["007", "van", ""])
    ]
    Path("boxes.csv").write_text("\n".join(["scene,camera,x1,y1,x2,y2,identity", *rows]))
    mmmcia("score", "association", "boxes.csv", STORED / "embed_boxes_0.1.0.npz", "--out", "scores.json")
    scores = figures("scores.json")
    assert (scores["AP"], scores["FPR-95"]) == pytest.approx((26.7857, 71.4286), abs=1e-3)


def test_a_checkpoint_of_0_2_0_with_a_timm_backbone_and_mirroring_gives_its_embeddings(crops):
    model = load_model(STORED / "timm_checkpoint_0.2.0.pth", precision="fp32")
    stored = np.load(STORED / "embed_crops_0.2.0.npz")
    np.testing.assert_allclose(model.embed(crops), stored["embedding"], atol=1e-4)
    assert (model.fingerprint, model.cut) == (stored["model"], stored["cut"])


def test_embedded_crops_of_0_2_0_keep_their_digests_and_move_with_their_folder(mmmcia, crops):
    Path("moved").mkdir()
    shutil.copy(STORED / "embed_crops_0.2.0.npz", "moved/crops.npz")
    mmmcia("index", "moved/crops.npz", "--gallery", "g")
    gallery = Gallery.open("g")
    assert gallery.images.tolist() == [str(Path("moved", file).resolve()) for file in crops]
    assert (gallery.identities.tolist(), gallery.cameras.tolist()) == (NAMES * 2, list("111222"))
    renamed = dict(np.load("moved/crops.npz"), image=[f"{row}.png" for row in range(6)])
    np.savez("renamed.npz", **renamed)
    assert "6 crops indexed, 6 in all" in mmmcia("index", "renamed.npz", "--gallery", "g")


def test_solver_weights_of_version_2_keep_every_value():
    stored = json.loads((STORED / "solver_weights_version_2.json").read_text())
    weights = SolverWeights.from_dict(stored)
    assert stored.pop("version") == 2 and list(weights.distance_scale) == stored.pop("distance_scale")
    for name, cues in stored.items():
        assert getattr(weights, name).items() >= cues.items()


def test_a_rig_of_version_2_for_wide_lenses_matches_boxes_and_is_written_back():
    stored = STORED / "warped_rig_version_2.json"
    boxes = {
        "1": [[382, 204, 532, 637], [1413, 397, 1620, 954]],
        "2": [[915, 198, 1033, 635], [361, 619, 590, 1083]],
        "3": [[130, 336, 244, 749], [1070, 272, 1246, 791]],
    }
    result = associate(None, None, boxes, rig=stored)
    first, second = result.object_ids["1"]
    assert [result.object_ids[camera].tolist() for camera in "23"] == [[first, second], [second, first]]
    np.testing.assert_allclose(
        result.map_positions[[first, second]], [[0.18, 0.82], [-0.55, -1.37]], atol=0.05
    )
    Rig.load(stored).save("rig.json")
    assert json.loads(Path("rig.json").read_text()) == json.loads(stored.read_text())
