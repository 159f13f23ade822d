import pytest

from mmmcia.datasets.readers.sources import open_table
from mmmcia.utils.errors import InputError

LABELS = "2,7,11,21,100,200,1,1,0.9\n1,7,1,1,50,60,1,2,1\n1,8,5,5,9,9,0,7,1\n"


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, newline="")
    return path


def rows(table):
    header, columns = table.as_written("out.csv")
    return [",".join(row) for row in (header, *zip(*columns, strict=True))]


@pytest.mark.parametrize("separator", [",", ", ", " ", "\t", ";"])
@pytest.mark.parametrize("name", ["north.txt", "north/gt/gt.txt", "north/gt.txt", "north.csv"])
def test_labels(tmp_path, name, separator):
    table = open_table(put(tmp_path / name, LABELS.replace(",", separator).replace("\n", "\r\n")))
    assert rows(table) == [
        "scene,camera,x1,y1,x2,y2,identity,class",
        "1,north,10,20,109,219,7,1",
        "0,north,0,0,49,59,7,2",
        "0,north,,,,,,",
    ]
    assert [(v.image, v.size, len(v)) for s in table.scenes() for v in s.views] == [(None, None, 1)] * 2


@pytest.mark.parametrize(
    "above", ["sep=,\n", "North gate, 2 May 2024\n\n", "# frame,id,left,top,width,height\n"]
)
def test_a_title_and_other_signs(tmp_path, above):
    table = open_table(put(tmp_path / "north.txt", above + '1;−1;"11,5";21;100;200;0,5\n'))
    assert rows(table)[1:] == ["0,north,10.5,20,109.5,219,0.5"]


@pytest.mark.parametrize("start", ["1,7,", "1,7,#DIV/0!", "#N/A,7,11", "1,7,####"])
def test_a_bad_first_line_is_no_title_or_comment(tmp_path, start):
    with pytest.raises(InputError, match="line 1: expected the numbers"):
        open_table(put(tmp_path / "north.txt", f"{start},21,100,200,1,1,0.9\n{LABELS}"))


def test_detections_of_several_cameras(tmp_path):
    files = [
        put(tmp_path / "c2.txt", "1,-1,11,21,100,200,0.5,-1,-1,-1\n"),
        put(tmp_path / "c10.txt", "3,-1,11,21,100,200,0.25,4.5,2,0\n"),
        put(tmp_path / "c11.txt", ""),
    ]
    expected = ["scene,camera,x1,y1,x2,y2,score", "0,c2,10,20,109,219,0.5", "2,c10,10,20,109,219,0.25"]
    assert rows(open_table(files)) == rows(open_table(tmp_path)) == expected


def test_a_trackers_ids_are_kept_and_are_no_labels(tmp_path):
    table = open_table(put(tmp_path / "north.txt", "1,7,11,21,100,200,0.5,-1,-1,-1\n"))
    assert (table.text("track_id"), table.scenes()[0].labelled) == (["7"], False)


def test_a_frame_0_shows_that_the_files_count_from_0(tmp_path):
    files = [put(tmp_path / f"c{frame}.txt", f"{frame},1,11,21,100,200\n") for frame in (0, 1)]
    assert open_table(files).column("scene").tolist() == ["0", "1"]


@pytest.mark.parametrize(
    "names", [("000001", "000002", "000003"), ("0", "1", "2"), ("frame_0", "frame_1", "frame_2")]
)
def test_sequences_bring_their_images_and_class_names(tmp_path, put_image, names):
    for camera in ("east", "west"):
        put(tmp_path / camera / "gt/gt.txt", LABELS)
        put(tmp_path / camera / "gt/labels.txt", "cat\ndog\n")
        for name in names:
            put_image(tmp_path / camera / "img1" / f"{name}.jpg")
    views = {(s.name, v.camera): v for s in open_table(tmp_path).scenes() for v in s.views}
    assert [(views[s, "west"].image, views[s, "west"].classes.tolist()) for s in "012"] == [
        (tmp_path / "west/img1" / f"{name}.jpg", classes)
        for name, classes in zip(names, (["dog"], ["cat"], []), strict=True)
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("3,7,a,1,2,3,1,1,1", "expected the numbers frame, id"),
        ("3,7,1,nan,2,3,1,1,1", "expected the numbers frame, id"),
        ("3,7,1,5,1,2,3,1,1,1", "10 numbers, and 9 on the first line"),
        ("3.5,7,1,1,2,3,1,1,1", "frame and id must be whole"),
        ("3,7,9,9,-4,3,1,1,1", "the box is inverted"),
        ("2,7,9,9,4,3,1,1,1", "identity '7' appears twice"),
    ],
)
def test_faults_name_their_line(tmp_path, line, message):
    with pytest.raises(InputError, match=rf"north\.txt, line 4: {message}"):
        open_table(put(tmp_path / "north.txt", LABELS + line)).scenes()


def test_frames_that_skip_go_with_their_own_images(tmp_path, put_image):
    put(tmp_path / "north/gt/gt.txt", "0,1,11,21,30,40\n5,1,11,21,30,40\n")
    images = [put_image(tmp_path / "north/img1" / name) for name in ("0.png", "5.png")]
    assert [scene.views[0].image for scene in open_table(tmp_path / "north").scenes()] == images
    with pytest.raises(InputError, match="--images does not apply"):
        open_table(tmp_path / "north", images=tmp_path)


def test_two_files_of_one_camera_are_refused(tmp_path):
    with pytest.raises(InputError, match="both camera 'north'"):
        open_table([put(tmp_path / name, LABELS) for name in ("north/gt/gt.txt", "north/det/det.txt")])
