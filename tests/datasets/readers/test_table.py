import subprocess
import sys
import tracemalloc
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmmcia.datasets.readers.table import read_table
from mmmcia.structures import Camera
from mmmcia.utils.errors import MAX_BOXES_IN_SCENE, MAX_CAMERAS_IN_SCENE, InputError

BOXES = "scene,camera,image,x1,y1,x2,y2"
CLEAN = f"""{BOXES},identity,class,score
s2,cam10,img/a.png,1.5,2,30,40,007,cup,0.9
s1,cam2,img/café.png,,,,,,,
s2,cam2,img/small.png,-5,6,20,25,8,Zoë,0.25
s2,cam10,img/a.png,50,60,70.25,80,8,cup,1
"""
BODY = CLEAN.partition("\n")[2]


def semicolons(text):
    return text.replace(",", ";").replace(".", ",").replace(",png", ".png")


def summary(scenes):
    columns = ("boxes", "identities", "classes", "scores", "rows")
    return [
        (scene.name, view.camera, view.image.name, view.size, *(getattr(view, c).tolist() for c in columns))
        for scene in scenes
        for view in scene.views
    ]


EXPECTED = [
    ("s2", "cam2", "small.png", (40, 30), [[-5, 6, 20, 25]], ["8"], ["Zoë"], [0.25], [2]),
    (
        *("s2", "cam10", "a.png", (200, 100)),
        *([[1.5, 2, 30, 40], [50, 60, 70.25, 80]], ["007", "8"], ["cup", "cup"], [0.9, 1], [0, 3]),
    ),
    ("s1", "cam2", "café.png", (200, 100), [], [], [], [], []),
]
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": semicolons(CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "header case": "Scene, CAMERA ,Image,X1,Y1,X2,Y2,Identity,Class,Score\n" + BODY,
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "blank rows": "\n,,\n" + CLEAN.replace("\n", "\n\n , ,,\n"),
    "extra columns": "".join(f'"a,\nb",{line},,\n' for line in CLEAN.splitlines()),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": 'Boxes for each camera, "Monday\nImage,1\n\n' + CLEAN,
    "pipes": CLEAN.replace(",", "|"),
    "R's missing values": CLEAN.replace(",,,,,,,", ",NA" * 7),
    "joined files": CLEAN.replace("\ns1,", "\n" + CLEAN.partition("\n")[0] + "\ns1,"),
    "other names": "Frame,Camera ID,file_name,xmin,ymin,xmax,ymax,person_id,label,conf\n" + BODY,
    "short row": CLEAN.replace(",,,,,,,", ""),
    "backslashes": CLEAN.replace("img/", ".\\img\\"),
    "macOS accents": CLEAN.replace("café", unicodedata.normalize("NFD", "café")),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(save, form):
    table = read_table(save(SAVED_AS[form]))
    assert (table.kind, len(table), table.problems()) == ("scenes", 4, [])
    assert summary(table.scenes()) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "is empty"),
        (BOXES, "no rows"),
        ("\n" + BODY, "line 2: a row must name the columns.*s2,cam10"),
        (BODY + CLEAN, "line 1: a row of data above the header on line 5"),
        (CLEAN.replace(",y2", ",h"), "'x1' belongs to a box, and a box needs four"),
        ("image,identity,bbox\nimg/a.png,1,1 2 3 4", "'bbox' belongs to a box"),
        ("image,identity,x_center,y_center\nimg/a.png,1,2,3", "'x_center' belongs to a box"),
        (CLEAN.replace("class,score", "x3,y3"), "a polygon's"),
        ("scene,x1,y1,x2,y2\ns,1,2,3,4", "no column named camera"),
        (CLEAN.replace("class", "Identity"), "2 columns are named 'identity'"),
        (CLEAN.replace("70.25", "70,25"), "line 5: 11 cells under a header of 10"),
        (CLEAN.replace(",Zoë", ',"Zoë'), "line 4: .*quotation marks"),
        (CLEAN.replace(",cup", ',"'), "line 2: a stray quotation mark takes in the rows to line 5"),
    ],
)
def test_a_misshapen_table_is_refused(save, text, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        read_table(save(text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_named(save, encoding):
    with pytest.raises(InputError, match="save the file as UTF-8"):
        read_table(save(CLEAN if encoding == "cp1252" else BOXES, encoding=encoding))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("s,2,img/b.png,one,2,3,4,a,1,train", "x1 is 'one', not a finite number"),
        ("s,2,img/b.png,1,nan,3,4,a,1,train", "y1 is 'nan'"),
        ("s,2,img/b.png,1,2,1e999,4,a,1,train", "x2 is '1e999'"),
        ("s,2,img/b.png,1,2,3_0,4,a,1,train", "x2 is '3_0'"),
        ('s,2,img/b.png,1,2,"3,5",4,a,1,train', "one decimal mark"),
        ("s,2,img/b.png,1,2,3,,a,1,train", "y2 is blank"),
        ("s,2,img/b.png,1,2,3,4,a,,train", "score is blank"),
        ("s,2,img/b.png,9,2,3,4,a,1,train", "inverted"),
        ("s,2,img/small.png,50,2,60,4,a,1,train", "outside the image"),
        ("s,2,img/gone.png,1,2,3,4,a,1,train", "gone.png: No such file"),
        ("s,2,table.csv,1,2,3,4,a,1,train", "not a JPEG"),
        ("s,2,C:\\img\\b.png,1,2,3,4,a,1,train", "Windows drive"),
        ("s,2,,1,2,3,4,a,1,train", "image is blank"),
        (",2,img/b.png,1,2,3,4,a,1,train", "scene is blank"),
        ("s,,img/b.png,1,2,3,4,a,1,train", "camera is blank"),
        ("s,1,img/b.png,1,2,3,4,b,1,train", "two images for one scene and camera"),
        ("s,1,img/a.png,1,2,3,4,a,1,train", "identity 'a' appears twice"),
        ("s,2,img/b.png,1,2,3,4,a,1,test", "scene 's' is in two splits"),
        ("t,2,img/a.png,1,2,3,4,a,1,test", "a.png' is in two splits"),
        ("s,2,img/b.png,1,2,3,4,1.23457E+11,1,train", "rounded by a spreadsheet"),
        ("s,2,img/b.png,1,2,3,4,a,1,query", "split is 'query'; choose from train, val, test"),
        ("s,2,img/b.png,1,2,3,4,a,1,", "split is ''"),
        ("s,2,img/b.png,1,2,3,4,a\u200b,1,train", "looks like 'a'"),
        (f"s,2,img/b.png,1,2,3,4,{'a' * 256},1,train", "the limit is 255"),
    ],
)
def test_each_problem_names_its_line(save, row, cause):
    table = read_table(save(f"{BOXES},identity,score,split\ns,1,img/a.png,1,2,3,4,a,0.5,train\n\n{row}\n"))
    (problem,) = table.problems()
    assert problem.startswith(f"{table.path}, line 4: ") and cause in problem
    with pytest.raises(InputError) as error:
        table.scenes()
    assert str(error.value) == problem


def test_the_error_shows_the_first_problems_and_counts_all(save):
    table = read_table(save(BOXES + "\ns,1,img/a.png,9,2,3,4" * 30))
    assert len(table.problems()) == 30
    with pytest.raises(InputError) as error:
        table.scenes()
    *shown, count = str(error.value).splitlines()
    assert shown == table.problems()[:5] and count.startswith("30 problems")


@pytest.mark.parametrize("number", ["1,020", "1.020"])
def test_a_possible_thousands_separator_is_not_guessed(save, number):
    header = BOXES.replace(",", ";")
    (problem,) = read_table(save(f"{header}\ns;1;img/a.png;0;2;{number};4")).problems()
    assert "ambiguous" in problem
    (scene,) = read_table(save(f"{header}\ns;1;img/a.png;0{number[1]}5;2;{number};4")).scenes()
    assert scene.views[0].boxes.tolist() == [[0.5, 2, 1.02, 4]]


@pytest.mark.parametrize("column", ["scene", "camera", "identity", "class"])
@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        *(("1", "1.0", True), ("1", "001", True), ("0", "0.00", True), ("7", "'7", True)),
        *(("monday", "MONDAY", True), ("cam1", "Cam01", True), ("a_b", "a  b", True), ("ab", "ａｂ", True)),
        *(("1", "10", False), ("1.5", "1.05", False), ("101", "11", False), ("1", "-1", False)),
    ],
)
def test_two_spellings_of_one_name_stop(save, column, first, second, same):
    names = [
        dict(scene=s, camera="c", identity="i") | {"class": "k", column: n}
        for s, n in zip("st", (first, second), strict=True)
    ]
    rows = "".join(f"\n{','.join(row.values())},1,2,3,4" for row in names)
    problems = read_table(save("scene,camera,identity,class,x1,y1,x2,y2" + rows)).problems()
    assert [f"line 3: {column} " in problem and "looks like" in problem for problem in problems] == [
        True
    ] * same


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("img/a.png,7,1,test", "./img/a.png,7,2,test", "is listed already (line 2)"),
        ("img/a.png,7,1,train", "img/../img/a.png,8,1,test", "is listed already (line 2)"),
        ("img/a.png,,,", "img/a.png,,,", "is listed already (line 2)"),
        ("img/a.png,7,,query", "img/a.png,7,,gallery", "is listed already (line 2)"),
        ("img/a.png,7,,", "img/b.png,7,,", "is a copy of"),
        ("img/a.png,7,1,train", "img/b.png,8,1,test", "is a copy of"),
        ("img/a.png,7,1,query", "img/a.png,7,1,gallery", None),
        ("img/a.png,7,1,", "img/b.png,7,1,", None),
        ("img/a.png,,,", "img/b.png,,,", None),
    ],
)
def test_a_crop_that_would_find_itself_stops(save, first, second, cause):
    problems = read_table(save(f"image,identity,camera,split\n{first}\n{second}")).problems()
    assert ["line 3: " in problem and cause in problem for problem in problems] == [True] * bool(cause)


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["1.0", "12.0", "nan"], ["1", "12", ""]),
        (["1.000000e+00", "1.20E+01"], ["1", "12"]),
        (["1.0", "1.5"], ["1.0", "1.5"]),
        (["007", "1e3"], ["007", "1e3"]),
        (["Zoe\u0308", "Zoë"], ["Zoe\u0308"] * 2),
    ],
)
def test_what_saving_did_to_names_is_undone(save, cells, names):
    rows = "".join(f"\n{row},c,1,2,3,4,{cell}" for row, cell in enumerate(cells))
    scenes = read_table(save("scene,camera,x1,y1,x2,y2,identity" + rows)).scenes()
    assert [scene.views[0].identities[0] for scene in scenes] == names


def test_one_long_name_does_not_widen_every_row(save):
    def peak(name):
        rows = "".join(f"\n{row // 50},c,1,2,3,4,{row % 50}" for row in range(5_000))
        table = read_table(save(f"scene,camera,x1,y1,x2,y2,identity\nfirst,c,1,2,3,4,{name}{rows}"))
        tracemalloc.start()
        try:
            assert table.scenes()[0].views[0].identities.tolist() == [name]
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak("a" * 251) < 1.1 * peak("a")


@pytest.mark.parametrize(
    ("name", "cause"), [("a.xlsx", "a workbook; export"), ("a.MP4", "a video"), ("a.zip", "an archive")]
)
def test_other_kinds_of_file_are_named(save, name, cause):
    with pytest.raises(InputError, match=f"{name}: this is {cause}"):
        read_table(save("PK\x03\x04\0\xff", name, "latin-1"))


def test_our_own_confidence_is_no_detectors_score(save):
    (scene,) = read_table(save(f"{BOXES},object_id,confidence\ns,1,img/a.png,1,2,3,4,0,0.1")).scenes()
    assert scene.views[0].scores is None


def test_limits(save):
    (problem,) = read_table(save(BOXES + "\ns,1,img/a.png,1,2,3,4" * (MAX_BOXES_IN_SCENE + 1))).problems()
    assert "line 2: scene 's' has 5,001 boxes" in problem
    rows = "".join(f"\ns,{camera},img/a.png,,,," for camera in range(MAX_CAMERAS_IN_SCENE + 1))
    (problem,) = read_table(save(BOXES + rows)).problems()
    assert "129 cameras" in problem


@pytest.mark.parametrize("image", ["", "image,"])
def test_boxes_need_no_images(save, image):
    table = read_table(save(f"scene,camera,{image}x1,y1,x2,y2\n0,a,{',' * bool(image)}1,2,3000,4"))
    ((view,),) = (scene.views for scene in table.scenes())
    assert (table.has_images, view.image, view.size) == (False, None, None)
    assert view.boxes.tolist() == [[1, 2, 3000, 4]]


def test_without_an_image_no_box_is_outside_it(save):
    table = read_table(save("scene,camera,x1,y1,x2,y2\n0,a,-30,2,-5,40\n0,a,9,2,3,40"))
    assert ["line 3: the box is inverted" in problem for problem in table.problems()] == [True]


def test_only_typed_paths_stay_absolute(save, folder):
    table = read_table(save(f"image\nimg/a.png\n{folder}/img/b.png"))
    names = [table.portable_path(image, folder / "results" / "out.npz") for image in table.image_paths]
    assert names == ["../img/a.png", f"{folder}/img/b.png"]


def test_frames_give_empty_views(save):
    table = read_table(save("scene,camera,image\ns,2,img/a.png\ns,1,img/small.png"))
    (scene,) = table.scenes()
    assert table.kind == "frames"
    assert [(v.size, v.boxes.shape) for v in scene.views] == [((40, 30), (0, 4)), ((200, 100), (0, 4))]


def test_an_identity_for_a_whole_image_makes_it_a_crop(save):
    assert read_table(save("scene,camera,image,identity\ns,1,img/a.png,7")).kind == "crops"
    assert read_table(save("scene,camera,image,identity\ns,1,img/a.png,")).kind == "frames"


def test_crops_come_row_for_row(save, folder):
    table = read_table(save("image,identity,Note\nimg/b.png,007,x\nimg/a.png,,y\nimg/small.png,8 ,z"))
    crops = table.crops()
    assert table.kind == "crops"
    assert crops.images.tolist() == [str(folder / "img" / name) for name in ("b.png", "a.png", "small.png")]
    assert (crops.identities.tolist(), crops.cameras.tolist()) == (["007", "", "8"], [""] * 3)
    assert table.column("note").tolist() == ["x", "y", "z"] and table.column("camera") is None


def test_a_row_of_data_is_no_header_whatever_words_it_holds(save):
    assert len(read_table(save("image,side,kind\nimg/a.png,left,box")).crops()) == 1


def test_the_wrong_kind_is_refused(save):
    with pytest.raises(InputError, match="these are crops"):
        read_table(save("image\nimg/a.png")).scenes()
    with pytest.raises(InputError, match="these are boxes"):
        read_table(save(CLEAN)).crops()


def test_calibration_reaches_the_views(save):
    near, far = (Camera(np.eye(3), np.eye(3), np.full(3, z)) for z in (1.0, 2.0))
    table = read_table(save(CLEAN))
    assert [view.calibration for view in table.scenes({"cam10": far, "cam2": near})[0].views] == [near, far]
    assert not table.scenes()[0].calibrated
    with pytest.raises(InputError, match="camera 'cam10'; found cam2"):
        table.scenes({"cam2": near})


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["1", "2", "10"])), min_size=1))
def test_every_row_lands_in_its_own_view_once(save, rows):
    text = BOXES + "".join(f"\n{s},{c},img/a.png,0,0,{row + 1},5" for row, (s, c) in enumerate(rows))
    found = [
        (row, scene.name, view.camera, box[2])
        for scene in read_table(save(text)).scenes()
        for view in scene.views
        for row, box in zip(view.rows, view.boxes, strict=True)
    ]
    assert sorted(found) == [(row, s, c, row + 1) for row, (s, c) in enumerate(rows)]


@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text("\",;\n\r\t\0 -e9.\\'", max_size=3))
def test_a_damaged_table_gives_scenes_or_an_input_error(save, start, cut, inserted):
    try:
        scenes = read_table(save(CLEAN[:start] + inserted + CLEAN[start + cut :])).scenes()
    except InputError as error:
        assert "table.csv" in str(error)
    else:
        assert not any(view.problems() for scene in scenes for view in scene.views)


@pytest.mark.parametrize("dialect", [str, semicolons])
def test_write_with_keeps_rows_and_dialect(save, tmp_path, dialect):
    added = {"object_id": [3, None, 4, -1], "confidence": np.array([0.1, np.nan, 1, 0.25], np.float32)}
    read_table(save(dialect(CLEAN))).write_with(tmp_path / "out.csv", added)
    ends = [",object_id,confidence", ",3,0.1", ",,", ",4,1.0", ",-1,0.25"]
    expected = [dialect(line + end) for line, end in zip(CLEAN.splitlines(), ends, strict=True)]
    assert (tmp_path / "out.csv").read_text("utf-8-sig").splitlines() == expected


def test_write_with_renames_earlier_results(save, tmp_path):
    table = read_table(save("image,Object_ID,object_id_previous\nimg/a.png,2,1"))
    table.write_with(tmp_path / "out.csv", {"object_id": [3]})
    expected = "image,object_id_previous_2,object_id_previous,object_id\nimg/a.png,2,1,3\n"
    assert (tmp_path / "out.csv").read_text() == expected


def test_write_with_refuses_its_input_and_short_columns(save, tmp_path):
    table = read_table(save(CLEAN))
    with pytest.raises(InputError, match="this is the input"):
        table.write_with(table.path, {"a": range(4)})
    with pytest.raises(ValueError, match="each of 4 rows"):
        table.write_with(tmp_path / "out.csv", {"a": range(3)})
    assert table.path.read_text("utf-8") == CLEAN and not list(tmp_path.iterdir())


def test_readers_import_nothing_heavy(golden):
    modules = ", ".join(f"mmmcia.datasets.readers.{name}" for name in ("sources", "splits", "reid"))
    code = f"import sys, {modules}; print({{'torch', 'mmengine', 'pandas'}} & set(sys.modules))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=golden.parent.parent, text=True)
    assert output.strip() == "set()"
