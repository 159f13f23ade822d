"""Stand-ins for the authors' checkpoints give the authors' embeddings."""

from pathlib import Path

import numpy as np
import pytest
import torch
from golden.released import standin

from mmmcia.apis import load_model
from mmmcia.structures.sample import CropSample

BOXES = [(0, 0, 50, 40), (900, 500, 1020, 580), (1800, 1000, 1919, 1079), (299, 659, 420, 780)]


def test_vit_p3de(mmmcia, golden):
    torch.save(standin.state_dict(golden / "released/vit_p3de_tiny.json"), "released.pth")
    assert "ViT-P3DE*" in mmmcia("convert", "released.pth", "--out", "ours.pth")
    encoder = load_model("ours.pth").encoder()
    sample = CropSample(
        camera=np.array(list("1494")), box=np.array(BOXES), image_size=np.tile([1920, 1080], (4, 1))
    )
    with torch.no_grad():
        (found,) = encoder.test_step(
            {"inputs": [torch.from_numpy(standin.crops(224))], "data_samples": [sample]}
        )
    np.testing.assert_allclose(found.pred_feature, np.load(golden / "released/vit_p3de_tiny.npy"), atol=1e-4)


def test_hrcn(mmmcia, golden):
    torch.save({"model": standin.state_dict(golden / "released/hrcn_veri776.json")}, "released.pth")
    mmmcia("convert", "released.pth", "--out", "ours.pth")
    found = load_model("ours.pth", precision="fp32").embed(list(standin.crops(256)))
    np.testing.assert_allclose(found, np.load(golden / "released/hrcn_veri776.npy"), atol=1e-4)


@pytest.mark.parametrize(
    "missing", ["features_net.z_cam_token", "features_net.x_cam_token", "features_net.features.norm.bias"]
)
def test_an_incomplete_file_is_refused(mmmcia, golden, missing):
    weights = standin.state_dict(golden / "released/vit_p3de_tiny.json")
    del weights[missing]
    torch.save(weights, "released.pth")
    assert "released.pth" in mmmcia("convert", "released.pth", "--out", "ours.pth", fails=True)
    assert not Path("ours.pth").exists()
