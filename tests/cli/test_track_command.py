"""``mmmcia track`` and ``mmmcia score tracking``, on a generated recording."""

import csv
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from support import ROOT

from mmmcia import apis
from mmmcia.datasets.generated.walkers import Yard
from mmmcia.datasets.readers import footage
from mmmcia.datasets.readers.delimited import write_table
from mmmcia.datasets.readers.sources import open_table
from mmmcia.structures import Camera
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import write_image

av = pytest.importorskip("av")
pytest.importorskip("trackeval")
VIDEOS = "cam1.mp4", "cam2.mp4"
RESULTS = ["track_id", "confidence", "map_x", "map_y", "added"]


@pytest.fixture(autouse=True)
def _files(recording):
    shutil.copytree(recording, ".", dirs_exist_ok=True)


def rows(path, **options):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, **options))


def write(path, content, **options):
    write_table(path, list(content[0]), (list(row.values()) for row in content), **options)


def idf1(path="out.csv"):
    return apis.score_tracking("labels.csv", path)["IDF1"]


def replaying(cameras=("cam1", "cam2")):
    """A detector that knows each frame of the videos by its pixels, and gives its stored detections."""
    stored = {
        (view.camera, int(s.name)): view for s in open_table("detections.csv").scenes() for view in s.views
    }
    known = {
        frame.image.tobytes(): (view.boxes, view.scores, ["person"] * len(view))
        for camera in cameras
        for frame in footage.Video(f"{camera}.mp4").frames(lambda number: True)
        if (view := stored.get((camera, frame.number)))
    }
    return lambda images: [known.get(image.tobytes(), []) for image in images]


def test_videos_and_their_boxes_give_every_output(mmmcia):
    outputs = "--video", "out.mp4", "--report", "out.html", "--mot", "mot", "--save-rig", "rig.json"
    printed = mmmcia("track", *VIDEOS, "--boxes", "detections.csv", "--out", "out.csv", *outputs)
    assert float(next(line for line in printed.splitlines() if "cam2" in line).split()[2]) == pytest.approx(
        1, abs=0.05
    )
    given, result = rows("detections.csv"), rows("out.csv")
    assert list(result[0]) == [*given[0], *RESULTS]
    assert [{name: row[name] for name in given[0]} for row in result[: len(given)]] == given
    assert {row["added"] for row in result[: len(given)]} == {"0"} and {
        row["added"] for row in result[len(given) :]
    } == {"1"}
    assert {row["map_x"] + row["confidence"] for row in result if not row["track_id"]} == {""}

    mmmcia("score", "tracking", "labels.csv", "out.csv", "--out", "scores.json")
    scores = json.loads(Path("scores.json").read_text())
    assert scores["IDF1"] > 97 and scores["HOTA"] > 80 and scores["MOTA"] > 95
    assert idf1("mot") == pytest.approx(scores["IDF1"])
    with av.open("out.mp4") as video:
        assert (video.streams.video[0].frames, video.streams.video[0].average_rate) == (150, 10)

    mmmcia(
        "track",
        "detections.csv",
        "--frame-rate",
        10,
        "--rig",
        "rig.json",
        "--online",
        "--offsets",
        "cam2=1",
        "--out",
        "online.csv",
    )
    assert idf1("online.csv") > 90
    places = [
        [float(row["map_x"] or "nan") for row in rows(name)[: len(given)]]
        for name in ("out.csv", "online.csv")
    ]
    assert np.nanmedian(np.abs(np.subtract(*places))) < 0.1  # the rig has kept the map
    moved = [
        row | {"scene": int(row["scene"]) + 10 * (row["camera"] == "cam2")} for row in rows("labels.csv")
    ]
    write("moments.csv", moved[::-1])
    mmmcia("associate", "moments.csv", "--rig", "rig.json", "--out", "ids.csv", "--scores", "ids.json")
    assert json.loads(Path("ids.json").read_text())["F1"] > 95


def test_detections_are_saved_and_reused_with_the_same_result(mmmcia):
    tracks = apis.track(
        VIDEOS, "out.csv", detector=replaying(), step=2, classes="Person", save_boxes="saved.csv"
    )
    assert set(tracks.records["frame"] % 2) == {0} and len(set(tracks.records["track_id"]) - {-1}) == 5
    assert set(tracks.records["row"]) == {-1}
    for earlier in ("saved.csv", "out.csv"):
        mmmcia("track", *VIDEOS, "--boxes", earlier, "--out", "again.csv")
        assert [row["track_id"] for row in rows("again.csv")] == [row["track_id"] for row in rows("out.csv")]
    time, view = next(apis.tracked_views(tracks, VIDEOS))
    assert (time, view.camera, view.image.shape) == (0, "cam1", (180, 320, 3)) and len(
        set(view.identities)
    ) == len(view) > 0


def test_a_table_keeps_its_own_form_and_its_order_decides_nothing(mmmcia):
    mmmcia("track", "detections.csv", "--frame-rate", 10, "--out", "plain.csv")
    given = rows("detections.csv")
    order = np.random.default_rng(0).permutation(len(given))
    own = []
    for row in (given[n] for n in order):
        x1, y1, x2, y2, score = (float(row[name]) for name in ("x1", "y1", "x2", "y2", "score"))
        numbers = dict(left=x1, top=y1, width=x2 - x1 + 1, height=y2 - y1 + 1, score=score)
        names = {"note": "mine", "scene": f"frame_{row['scene']:0>4}", "camera": row["camera"]}
        own.append(names | {name: f"{value:.3f}".replace(".", ",") for name, value in numbers.items()})
    write("own.csv", own, delimiter=";")
    mmmcia("track", "own.csv", "--frame-rate", 10, "--out", "out.csv")
    plain, result = rows("plain.csv"), rows("out.csv", delimiter=";")
    assert [row["track_id"] for row in result[: len(own)]] == [plain[n]["track_id"] for n in order]
    assert (result[-1]["added"], result[-1]["note"], len(result[-1]["scene"])) == ("1", "", 10)
    assert idf1() == pytest.approx(idf1("plain.csv"))


def test_the_detectors_and_the_scorers_options_arrive(mmmcia):
    with patch.object(import_module("mmmcia.apis.track"), "load_detector", return_value=replaying()) as load:
        options = "--detector", "mine", "--detector-size", 96, "--min-score", 0.7, "--save-boxes", "saved.csv"
        mmmcia("track", *VIDEOS, *options, "--step", 10, "--start-score", 0.99, "--out", "out.csv")
    assert load.call_args.args[0] == "mine" and load.call_args.kwargs["size"] == 96
    assert 0.7 <= min(float(row["score"]) for row in rows("saved.csv")) < 0.8
    assert {row["track_id"] for row in rows("out.csv")} == {""}  # no box reaches the start score
    assert "frames of cam2," in mmmcia("score", "tracking", "labels.csv", "labels.csv", "--cameras", "cam2")


def test_boxes_alone_load_no_pytorch():
    code = "import sys; from mmmcia.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    command = [sys.executable, "-c", code, "track", "labels.csv", "--frame-rate", "10", "--out", "out.csv"]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True)
    assert idf1() > 99


def test_folders_of_frames_with_a_model(mmmcia, trained):
    for camera in ("cam1", "cam2"):
        for number, _, image in footage.Video(f"{camera}.mp4").frames(lambda number: True):
            write_image(f"frames/{camera}/{number}.jpg", image)
    options = "--boxes", "detections.csv", "--frame-rate", 10, "--model", trained("retrieval"), "--step", 2
    mmmcia("track", "frames/cam1", "frames/cam2", *options, "--out", "out.csv")
    write("labels.csv", [row for row in rows("labels.csv") if int(row["scene"]) % 2 == 0])
    assert idf1() > 95


@pytest.mark.parametrize("online", [[], ["--online"]])
def test_one_camera_an_early_end_an_empty_stretch_and_nothing_at_all(mmmcia, online):
    labels = rows("labels.csv")
    cases = {
        "one": [row for row in labels if row["camera"] == "cam1"],
        "early": [row for row in labels if row["camera"] == "cam1" or int(row["scene"]) < 90],
        "empty": [row for row in labels if row["camera"] == "cam1" and not 60 < int(row["scene"]) < 70],
    }
    for name, content in cases.items():
        write("boxes.csv", content)
        mmmcia("track", "boxes.csv", "--frame-rate", 10, "--max-fill", 0, "--out", "out.csv", *online)
        assert apis.score_tracking("boxes.csv", "out.csv", ["cam1"])["IDF1"] > 90, name
    tracks = apis.track(
        VIDEOS,
        "out.csv",
        detector=lambda images: [[]] * len(images),
        online=bool(online),
        step=50,
        video="out.mp4",
        report="out.html",
        mot="mot",
    )
    assert len(tracks) == 0 and rows("out.csv") == []


@pytest.fixture
def stream():
    """The address of a server of our own, which sends cam1's video and then stays silent."""
    with av.open("cam1.mp4") as source, av.open("cam1.ts", "w") as target:
        copy = target.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = copy
                target.mux(packet)
    data, done = Path("cam1.ts").read_bytes(), threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            with server.accept()[0] as client:
                client.sendall(data)
                done.wait(30)

        threading.Thread(target=serve, daemon=True).start()
        yield f"tcp://127.0.0.1:{server.getsockname()[1]}"
        done.set()


def test_a_stream_that_stalls_ends_and_the_others_go_on(stream, monkeypatch):
    monkeypatch.setattr(footage, "_TIMEOUT", 1.0)
    with pytest.warns(UserWarning, match="breaks off after"):
        apis.track({"cam1": stream, "cam2": "cam2.mp4"}, "out.csv", detector=replaying(), report="out.html")
    assert idf1() > 95 and Path("out.html").read_text().count("image/jpeg") >= 40


@pytest.mark.parametrize("online", [False, True])
def test_ctrl_c_on_a_stream_keeps_what_was_tracked(stream, online):
    replay, calls, handler = replaying(["cam1"]), [], signal.getsignal(signal.SIGINT)

    def detector(images):
        calls.extend(images)
        if len(calls) == 40:
            signal.raise_signal(signal.SIGINT)
        return replay(images)

    tracks = apis.track({"cam1": stream}, "out.csv", detector=detector, online=online, video="out.mp4")
    assert {int(row["scene"]) for row in rows("out.csv") if row["track_id"]} >= set(range(5, 40))
    assert tracks.records["time"] == pytest.approx(tracks.records["frame"] / 10)
    assert len(calls) == 40 and signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cam1.mp4 labels.csv", "give either videos"),
        ("cam1.mp4 gone.mp4", "gone.mp4: No such file"),
        ("left=cam1.mp4 --boxes labels.csv", "no boxes of camera left; its cameras are cam1, cam2"),
        ("cam1=cam2.mp4 --boxes labels.csv", "its footage ends before that"),
        ("labels.csv --offsets cam9=1", "cameras cam1, cam2"),
        ("labels.csv --frame-rate 0", "frame rate"),
        ("labels.csv --max-fill -1", "max_fill must be"),
        ("labels.csv --video out.gif", "must end in .mp4"),
        ("named.csv", "scene '#DIV/0!' is no frame number"),
        ("classed.csv --classes persn", "no class persn; choose from person"),
        ("mot/cam1.txt --mot mot", "one of the inputs"),
        ("left=mot/cam1.txt", "only videos can be given names"),
        ("odd.csv --step 2", "camera a has none of those"),
        ("labels.csv --min-score nan", "must be a number"),
        ("cam1.mp4 --video cam1.mp4", "would overwrite"),
    ],
)
def test_mistakes_get_a_short_error_and_no_output(mmmcia, arguments, message):
    Path("named.csv").write_text("scene,camera,x1,y1,x2,y2\n#DIV/0!,a,5,5,50,90\n")
    Path("classed.csv").write_text("scene,camera,x1,y1,x2,y2,class\n0,a,5,5,50,90,person\n")
    Path("odd.csv").write_text("scene,camera,x1,y1,x2,y2\n1,a,5,5,50,90\n3,a,5,5,50,90\n")
    Path("mot").mkdir()
    Path("mot/cam1.txt").write_text("1,1,5,5,50,90,1,-1,-1,-1\n")
    assert message in mmmcia("track", *arguments.split(), "--out", "out.csv", fails=True)
    assert not Path("out.csv").exists()


def test_the_function_overwrites_no_input_and_no_other_output():
    np.save("rows.npy", np.ones((len(rows("labels.csv")), 2)))
    with pytest.raises(InputError, match="one of the inputs"):
        apis.track("labels.csv", "rows.npy", embeddings="rows.npy")
    with pytest.raises(InputError, match="two outputs have this name"):
        apis.track("labels.csv", "out.csv", save_boxes="./out.csv")


@pytest.mark.parametrize("none", ["", "-1", "-1.0", "NA", "nan"])
def test_a_box_without_a_track_is_not_scored_however_it_is_marked(none):
    header = "scene,camera,x1,y1,x2,y2"
    Path("labels.csv").write_text(f"{header},identity\n0,a,5,5,50,90,ann\n1,a,5,5,50,90,ann\n")
    Path("out.csv").write_text(
        f"{header},track_id\n0,a,5,5,50,90,1\n1,a,5,5,50,90,1.0\n1,a,95,5,150,90,{none}\n"
    )
    assert idf1() == 100


def test_a_camera_without_tracks_counts_as_missed():
    labels = rows("labels.csv")
    own = [row | {"track_id": f"{row['identity']}.0"} for row in labels if row["camera"] == "cam1"]
    write("out.csv", own)
    with pytest.warns(UserWarning, match="no row for camera cam2"):
        assert idf1() == pytest.approx(200 * len(own) / (len(own) + len(labels)))
    assert apis.score_tracking("labels.csv", "out.csv", ["cam1"])["IDF1"] == 100


def test_the_demo(mmmcia, monkeypatch):
    monkeypatch.setattr("mmmcia.cli.demo_tracking._SECONDS", 6)
    printed = mmmcia("demo", "tracking", "--out", "demo")
    assert float(printed.split("%")[1].split()[0]) > 90
    for name in ("tracks.csv", "tracks.mp4", "tracks.jpg", "report.html"):
        assert Path("demo/tracking_1", name).stat().st_size > 10_000


def test_the_terrace_videos(mmmcia, shared):
    terrace = shared("data/rigs/terrace")
    mmmcia(
        "track",
        terrace / "c0.mp4",
        terrace / "c1.mp4",
        "--boxes",
        terrace / "detections.csv",
        "--out",
        "out.csv",
    )
    assert apis.score_tracking(terrace / "labels.csv", "out.csv", ["c0", "c1"])["IDF1"] > 82


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("frame", ["z up", "y up", "the first camera's"])
def test_a_calibration_in_any_world_frame_gives_metres(frame):
    rig = Yard(5, 2, (320, 180), seed=60).rig()
    turn, shift = np.eye(3), np.zeros(3)  # from the new frame to the yard's
    if frame == "y up":
        turn = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
    elif frame != "z up":
        turn, shift = rig["cam1"].rotation.T, rig["cam1"].centre
    moved = {
        n: Camera(c.intrinsic, c.rotation @ turn, c.rotation @ shift + c.translation) for n, c in rig.items()
    }
    if frame != "z up":
        with pytest.raises(InputError, match="online, a calibration's ground must be z = 0"):
            apis.track("labels.csv", frame_rate=10, calibration=moved, online=True)
    records = apis.track("labels.csv", "out.csv", frame_rate=10, calibration=moved).records
    assert idf1() > 99
    places = next(Yard(5, 2, seed=60).walk())[1]
    found = records["position"][(records["frame"] == 0) & (records["camera"] == 0)]
    assert len(found) >= 4 and np.abs(pdist(found)[:, None] - pdist(places)).min(axis=1).max() < 0.3
