"""Videos, streams and folders of frames."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from mmmcia.datasets.readers.footage import Video, camera_names, is_footage, open_footage, public_name
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import write_image

av = pytest.importorskip("av")


def encode(path, times, rotation=0, **options):
    """Frame n has a grey of 2n, with noise below and a white top-left corner."""
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream("h264", 25, {"bf": "0"})
        stream.width, stream.height, stream.codec_context.time_base = 64, 48, Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, time in enumerate(times):
            image = np.full((48, 64, 3), 2 * number, np.uint8)
            image[:8, :8], image[40:] = 255, np.random.default_rng(number).integers(0, 99, (8, 64, 3))
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = round(1000 * time), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read(path, wanted=lambda number: True):
    return list(Video(path).frames(wanted))


@pytest.mark.parametrize("name", ["10:30.mp4", "a.mkv", "a.ts"])
def test_times_are_the_stamps_from_the_first_frame(name):
    times = 5 + np.array([0, 0.04, 0.08, 0.2, 0.24, 1.5, 1.54])
    encode(str(Path(name).absolute()), times)
    frames = read(name, lambda number: number % 2 == 0)
    assert [frame.number for frame in frames] == [0, 2, 4, 6]
    assert [frame.time for frame in frames] == pytest.approx(times[::2] - 5)
    assert [frame.image[24, 32, 0] for frame in frames] == pytest.approx([0, 4, 8, 12], abs=3)


def test_time_goes_on_where_two_files_were_joined():
    part = Path(encode("a.ts", np.arange(10) / 25)).read_bytes()
    Path("both.ts").write_bytes(2 * part)
    assert np.diff([frame.time for frame in read("both.ts")]) == pytest.approx([0.04] * 19, abs=0.005)


@pytest.mark.parametrize(("rotation", "corner"), [(-90, (0, -1)), (90, (-1, 0)), (180, (-1, -1))])
def test_a_phone_s_video_is_turned_upright(rotation, corner):
    (frame,) = read(encode("a.mp4", [0], rotation))
    assert frame.image.shape == ((48, 64, 3) if rotation == 180 else (64, 48, 3))
    assert frame.image[corner].min() > 200


def test_a_cut_off_video_gives_its_frames_or_a_short_error():
    for name, options in (("late.mp4", {}), ("early.mp4", {"movflags": "faststart"})):
        data = Path(encode(name, np.arange(100) / 25, **options)).read_bytes()
        Path(name).write_bytes(data[: len(data) * 2 // 3])
    with pytest.raises(InputError, match=r"late\.mp4: not a video, or cut off"):
        read("late.mp4")
    with pytest.warns(UserWarning, match=r"early\.mp4: breaks off after"):
        assert 30 < len(read("early.mp4")) < 80


@pytest.mark.parametrize(
    ("content", "message"), [(None, "No such file"), (b"", "not a video"), (b"text" * 99, "not a video")]
)
def test_what_is_no_video_is_named(content, message):
    if content is not None:
        Path("a.mp4").write_bytes(content)
    with pytest.raises(InputError, match=f"a.mp4: {message}"):
        read("a.mp4")


def test_a_folder_s_frames_are_in_natural_order():
    for number in (1, 2, 10):
        write_image(f"door/f{number}.png", np.full((8, 8, 3), number, np.uint8))
    assert is_footage("door") and not is_footage("boxes.csv")
    frames = open_footage(["door"], 4)["door"].frames(lambda number: True)
    assert [(n, time, image[0, 0, 0]) for n, time, image in frames] == [(0, 0, 1), (1, 0.25, 2), (2, 0.5, 10)]


def test_camera_names_differ_and_hold_no_password():
    assert list(camera_names(["a/left.mp4", "b/right.mov"])) == ["left", "right"]
    assert list(camera_names(["a/video.mp4", "b/video.mp4"])) == ["a", "b"]
    addresses = [f"rtsp://admin:secret@{host}.invalid/live?token=secret" for host in "ab"]
    assert list(camera_names(addresses)) == ["a.invalid", "b.invalid"]
    assert public_name(addresses[0]) == "rtsp://a.invalid/live"
    with pytest.raises(InputError, match="one camera name"):
        camera_names(["a.mp4", "a.mp4"])


@pytest.mark.parametrize(
    ("address", "public", "camera"),
    [
        *(
            (f"rtsp://admin:{password}@cam.example:554/live?key=7", "rtsp://cam.example:554/live", "live")
            for password in ("plain", "12345", "pa/ss", "pa#ss", "pa?ss", "p[ss", "p@ss")
        ),
        ("rtsp://admin@cam.example", "rtsp://cam.example", "cam.example"),
        ("rtsp://cam.example:554/door?user=a@b&password=c", "rtsp://cam.example:554/door", "door"),
        ("rtsp://[2001:db8::1]/door?user=a@b&password=c", "rtsp://[2001:db8::1]/door", "door"),
    ],
)
def test_a_streams_name_shows_no_part_of_its_password(address, public, camera):
    assert (public_name(address), list(camera_names([address]))) == (public, [camera])
