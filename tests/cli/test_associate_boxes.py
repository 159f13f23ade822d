"""``associate``, ``rig`` and ``check`` on tables with no images, which load no model."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from rooms import bumped, fields_of, save, turned, uncalibrated, with_cameras
from tables import rows_of, saved, write_rows

from mmmcia.association.solver.simulation import simulate, simulate_room
from mmmcia.utils.images import write_image

SCORED = ("--out", "ids.csv", "--scores", "s.json")


@pytest.fixture(scope="module")
def room():
    return simulate_room(0, 30, views=3)


def test_boxes_alone_need_no_option_and_no_pytorch(room):
    save(room)
    program = (
        "import sys; from mmmcia.cli import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    )
    command = [sys.executable, "-c", program, "associate", "boxes.csv", *SCORED]
    out = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "The cameras stay put: one rig was learned from all 30 scenes" in out and out.count("agrees") == 3
    assert saved("s.json")["F1"] > 98 and all(row["map_x"] for row in rows_of("ids.csv"))


def test_fixed_cameras_that_decide_every_scene_load_no_general_encoder(mmmcia, monkeypatch):
    rows = save(simulate_room(0, 30, views=3, people=1, missed=0))
    write_image("frame.jpg", np.zeros((1080, 1920, 3), np.uint8))
    write_rows("pictured.csv", [row | {"image": "frame.jpg"} for row in rows])
    monkeypatch.setattr("mmmcia.cli.associate.model_of", lambda *_: pytest.fail("a model was loaded"))
    mmmcia("associate", "pictured.csv", *SCORED)
    assert saved("s.json")["F1"] == 100
    with pytest.raises(pytest.fail.Exception, match="a model was loaded"):
        mmmcia("associate", "pictured.csv", "--moving-cameras", *SCORED)


def test_only_the_doubts_of_fixed_cameras_are_embedded_on_small_patches(mmmcia, monkeypatch, room):
    write_image("frame.jpg", np.zeros((1080, 1920, 3), np.uint8))
    write_rows("pictured.csv", [row | {"image": "frame.jpg"} for row in save(room)])
    sizes = []

    def embed_each(model, groups):
        sizes.append(model.patch.size)
        return (np.ones((sum(map(len, views)), model.width), np.float32) for views in groups)

    monkeypatch.setattr("mmmcia.apis.model.Model.embed_each", embed_each)
    for options in [], ["--moving-cameras"]:
        mmmcia("associate", "pictured.csv", *options, *SCORED)
    assert sizes == [(144, 144), (224, 224)]


def test_the_order_of_rows_changes_no_id(mmmcia, room):
    rows = [row | {"row": n} for n, row in enumerate(save(room))]
    write_rows("shuffled.csv", [rows[n] for n in np.random.default_rng(0).permutation(len(rows))])
    for name in ("boxes", "shuffled"):
        mmmcia("associate", f"{name}.csv", "--out", f"{name}_ids.csv")
    shuffled = sorted(rows_of("shuffled_ids.csv"), key=lambda row: int(row.pop("row")))
    assert shuffled == rows_of("boxes_ids.csv")


def test_embeddings_from_another_model_are_read_row_for_row(mmmcia):
    save(uncalibrated([simulate(seed, views=3, copies=1) for seed in range(3)]))
    out = mmmcia("associate", "boxes.csv", "--embeddings", "boxes.npy", "--moving-cameras", *SCORED)
    assert saved("s.json")["F1"] == 100 and "Each scene was solved alone" in out
    vectors = np.load("boxes.npy")
    vectors[4, 0] = np.nan
    for content, cause in (
        (vectors[1:], "embeddings for the table's"),
        (vectors, "row 4: the embedding holds NaN"),
        (vectors[:, 0], "(rows, width)"),
    ):
        np.save("bad.npy", content)
        assert cause in mmmcia("associate", "boxes.csv", "--embeddings", "bad.npy", *SCORED, fails=True)
    Path("bad.npy").write_text("1,2\n")
    assert "not a whole .npy" in mmmcia(
        "associate", "boxes.csv", "--embeddings", "bad.npy", *SCORED, fails=True
    )


def test_every_form_of_geometry_gives_ids_and_positions(mmmcia, room):
    write_rows("plain.csv", [{k: v for k, v in row.items() if k != "identity"} for row in save(room)])
    assert mmmcia("rig", "plain.csv", "--embeddings", "boxes.npy", "--out", "rig.json").count("agrees") == 3
    cameras = {view.camera: view.calibration for view in room[0][0].views}
    for name in ("homography", "projection"):
        Path(f"{name}.json").write_text(
            json.dumps({k: {name: getattr(c, name).tolist()} for k, c in cameras.items()})
        )
    maps = []
    for name in ("cameras", "homography", "projection", "rig"):
        mmmcia(
            "associate", "boxes.csv", "--rig" if name == "rig" else "--calibration", f"{name}.json", *SCORED
        )
        assert saved("s.json")["F1"] > 98 and ("world_x" in rows_of("ids.csv")[0]) == (name != "rig")
        maps.append([float(row["map_x"]) for row in rows_of("ids.csv")])
    from_feet, from_matrices = np.median(np.abs(np.subtract(maps[1:3], maps[0])), axis=1)
    assert from_feet < 0.2 and from_matrices < 0.001


def test_classes_can_be_declared_unreliable(mmmcia, room):
    write_rows(
        "classes.csv",
        [row | {"class": "dog" if row["camera"] == "1" else "person"} for row in save(room[:3])],
    )
    for option, matched in (((), False), (("--ignore-classes",), True)):
        mmmcia("associate", "classes.csv", "--calibration", "cameras.json", *option, *SCORED)
        assert (saved("s.json")["F1"] > 98) == matched


def test_a_contradicted_calibration_fails_both_commands_and_writes_nothing(mmmcia, capsys, room):
    save(room)
    assert mmmcia("check", "boxes.csv", "--calibration", "cameras.json").count("agrees") == 3
    save(with_cameras(room, turned, "2"))
    error = mmmcia("associate", "boxes.csv", "--calibration", "cameras.json", *SCORED, fails=True)
    assert "camera 2: the calibration does not fit its boxes" in error and not Path("ids.csv").exists()
    assert "1 problem" in mmmcia("check", "boxes.csv", "--calibration", "cameras.json", fails=True)


def test_a_camera_that_moves_in_mid_run_is_a_warning(mmmcia, room):
    save(bumped(room, "3", 18))
    with pytest.warns(UserWarning, match="camera 3: it moved: .* from scene 18 to 29"):
        mmmcia("associate", "boxes.csv", "--calibration", "cameras.json", *SCORED)
    assert saved("s.json")["F1"] > 98


def test_the_boxes_say_which_camera_of_a_stereo_file_is_first(mmmcia):
    samples = simulate_room(0, 10, views=2)
    first, second = (view.calibration for view in samples[0][0].views)
    names = {"1": "west", "2": "east"}
    write_rows("named.csv", [row | {"camera": names[row["camera"]]} for row in save(samples)])
    turn = second.rotation @ first.rotation.T
    pose = fields_of(
        replace(second, rotation=turn, translation=second.translation - turn @ first.translation)
    )
    stereo = {"K1": pose["camera_matrix"], "K2": pose["camera_matrix"], "R": pose["rvec"], "T": pose["tvec"]}
    Path("stereo.json").write_text(json.dumps(stereo))
    mmmcia("associate", "named.csv", "--calibration", "stereo.json", *SCORED)
    assert saved("s.json")["F1"] > 95
