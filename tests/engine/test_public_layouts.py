"""The shipped re-identification configs read their data sets' own layouts, under the right protocol."""

from pathlib import Path

import numpy as np
import pytest
from support import TINY

from mmmcia.config.loading import load_config
from mmmcia.engine import run
from mmmcia.engine.state import last_checkpoint
from mmmcia.utils.images import write_image

TRAIN, TEST, CAMERAS = range(1, 5), range(5, 8), (1, 2, 3)


def picture(path):
    write_image(
        Path("data", path),
        np.random.default_rng(list(path.encode())).integers(256, size=(8, 8, 3), dtype=np.uint8),
    )


def listing(name, lines):
    Path("data/train_test_split").mkdir(parents=True, exist_ok=True)
    Path("data/train_test_split", name).write_text("\n".join(lines))


def folders(names, pattern):
    for folder, identities, cameras in zip(names, (TRAIN, TEST, TEST), (CAMERAS, (1,), CAMERAS), strict=True):
        for identity in identities:
            for camera in cameras:
                picture(f"{folder}/{pattern.format(identity, camera)}")


def vehicleid():
    for name, identities in (("train_list.txt", TRAIN), ("test_list_1600.txt", TEST)):
        listing(name, [f"00{i}{c} {i}" for i in identities for c in CAMERAS])
    for name in (f"image/00{i}{c}.jpg" for i in (*TRAIN, *TEST) for c in CAMERAS):
        picture(name)


def veriwild():
    listing("vehicle_info.txt", [f"000{i}/{i}{c};{c};t;m;t;c" for i in (*TRAIN, *TEST) for c in CAMERAS])
    parts = {
        "train_list.txt": (TRAIN, CAMERAS),
        "test_5000_query.txt": (TEST, (1,)),
        "test_5000.txt": (TEST, (2, 3)),
    }
    for name, (identities, cameras) in parts.items():
        listing(name, [f"000{i}/{i}{c}" for i in identities for c in cameras])
    for name in (f"images/000{i}/{i}{c}.jpg" for i in (*TRAIN, *TEST) for c in CAMERAS):
        picture(name)


@pytest.mark.parametrize(
    ("name", "write", "protocol"),
    [
        (
            "hrcn_veri776",
            lambda: folders(("image_train", "image_query", "image_test"), "{:04}_c{:03}_00030600_0.jpg"),
            "3 queries against a gallery of 9",
        ),
        (
            "reid/hrcn_market1501",
            lambda: folders(
                ("bounding_box_train", "query", "bounding_box_test"), "{:04}_c{}s1_001051_00.jpg"
            ),
            "own camera removed",
        ),
        ("reid/hrcn_vehicleid_medium", vehicleid, "Mean of 10 draws"),
        ("reid/hrcn_veriwild_medium", veriwild, "3 queries against a gallery of 6"),
    ],
)
def test_a_config_trains_and_tests_on_its_layout(name, write, protocol):
    write()
    options = {"model": load_config(TINY["retrieval"]).model, "patch.size": 32, "log_level": "ERROR"}
    options |= {"train_cfg.max_iters": 2, "train_dataloader.sampler.identities": 2}
    runner = run.train(run.configure(name, options, data_root="data", work_dir="w"))
    assert runner.model.head.classifier.out_features == len(TRAIN)
    assert (
        protocol in run.test(run.configure(name, options, data_root="data"), last_checkpoint("w"))["protocol"]
    )
