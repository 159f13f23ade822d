"""Boxes under other names, in other formats and in other units."""

import numpy as np
import pytest

from mmmcia.datasets.readers.sources import open_table
from mmmcia.utils.errors import InputError

CORNERS = [[20, 10, 119, 59]]  # in an image of 200 × 100


@pytest.fixture
def boxes(save):
    def read(header, *rows, image="img/a.png", **options):
        lines = "".join(f"\ns,c,{image},{identity},{row}" for identity, row in enumerate(rows))
        (scene,) = open_table(save(f"scene,camera,image,identity,{header}{lines}"), **options).scenes()
        return scene.views[0].boxes.tolist()

    return read


@pytest.fixture(scope="module")
def large(folder, put_image):
    return put_image(folder / "large.png", (640, 480)).name


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("xmin,ymin,xmax,ymax", "20,10,119,59"),
        ("YMin,XMin,YMax,XMax", "10,20,59,119"),
        ("x_min (px),y_min (px),x_max (px),y_max (px)", "20,10,119,59"),
        ("xtl,ytl,xbr,ybr", "20,10,119,59"),
        ("left,top,right,bottom", "20,10,119,59"),
        ("x0,y0,x1,y1", "20,10,119,59"),
        ("bbox_x1,bbox_y1,bbox_x2,bbox_y2", "20,10,119,59"),
        ("width,height,xmin,ymin,xmax,ymax", "200,100,20,10,119,59"),
        ("left,top,width,height", "20,10,100,50"),
        ("x1,y1,w,h", "20,10,100,50"),
        ("bb_left,bb_top,bb_width,bb_height,x,y,z", "20,10,100,50,-1,-1,-1"),
        ("width,height,box_left,box_top,box_width,box_height", "200,100,20,10,100,50"),
        ("xc,yc,w,h", "70,35,100,50"),
        ("x_center,y_center,width,height", "70,35,100,50"),
        ("Centre X,Centre Y,Width,Height", "70,35,100,50"),
    ],
)
def test_the_usual_names(boxes, header, row):
    assert boxes(header, row) == CORNERS


@pytest.mark.parametrize("header", ["x,y,w,h", "bbox_x,bbox_y,bbox_width,bbox_height"])
def test_x_and_y_may_be_a_corner_or_a_centre(boxes, header):
    with pytest.raises(InputError, match=r"top-left corner or its centre. Give --box-format xywh"):
        boxes(header, "20,10,100,50")
    assert boxes(header, "20,10,100,50", box_format="xywh") == CORNERS
    assert boxes(header, "70,35,100,50", box_format="cxcywh") == CORNERS
    with pytest.raises(InputError, match=r"choose from xyxy, xywh, cxcywh"):
        boxes(header, "70,35,100,50", box_format="centre")


@pytest.mark.parametrize(
    ("header", "row"),
    [("x1,y1,x2,y2", ".1,.1,.6,.6"), ("left,top,w,h", ".1,.1,.5,.5"), ("cx,cy,w,h", ".35,.35,.5,.5")],
)
def test_fractions_stop_until_they_are_named(boxes, header, row):
    with pytest.raises(InputError, match=r"line 3: .*give --box-units fractions"):
        boxes(header, "20,10,119,59", row)
    assert boxes(header, row, box_units="fractions") == CORNERS


def test_fractions_without_images_need_a_stated_size(boxes):
    header = "x1,y1,x2,y2,image_width,image_height"
    assert boxes(header, ".1,.1,.6,.6,200,100", image="", box_units="fractions") == CORNERS
    with pytest.raises(InputError, match=r"line 2: fractions need an image, or image_width"):
        boxes(header, ".1,.1,.6,.6,,", image="", box_units="fractions")
    with pytest.raises(InputError, match=r"200×100 when upright, but is labelled as 400×200"):
        boxes(header, "20,10,119,59,400,200")


def test_percentages_stop_until_they_are_named(boxes, large):
    rows = ("10,12.5,20,50", "30,25,45,75", "50,50,100,100")
    with pytest.raises(InputError, match=r"line 2: no box of camera c passes 100.*--box-units percent"):
        boxes("x1,y1,x2,y2", *rows, image=large)
    assert boxes("x1,y1,x2,y2", *rows, image=large, box_units="percent")[0] == [64, 60, 127, 239]
    assert boxes("x1,y1,x2,y2", *rows, image=large, box_units="pixels")[0] == [10, 12.5, 20, 50]
    assert len(boxes("x1,y1,x2,y2", *rows)) == 3  # that much of a small image is no surprise
    assert len(boxes("x1,y1,x2,y2", *rows, "50,50,300,100", image=large)) == 4


def test_corners_under_the_names_of_a_size_stop(boxes):
    header = "left,top,width,height"
    with pytest.raises(InputError, match=r"line 3: .*--box-format xyxy"):
        boxes(header, "20,10,119,59", "100,50,150,90")
    assert boxes(header, "20,10,119,59", "100,50,150,90", box_format="xyxy")[:1] == CORNERS
    assert boxes(header, "100,50,150,90", box_format="xywh") == [[100, 50, 249, 139]]
    assert len(boxes(header, "100,50,150,90", "100,50,20,20")) == 2


@pytest.mark.parametrize("unusable", ["5,5,5,5", "300,5,320,20", "9,5,3,20", "0,0,0,0", ".2,.2,.2,.2"])
def test_an_unusable_weak_detection_is_left_out(boxes, unusable):
    header = "x1,y1,x2,y2,score"
    assert boxes(header, f"{unusable},0.01", "20,10,119,59,0.9") == CORNERS
    assert boxes(header, f"{unusable},0.4", "20,10,119,59,0.9", min_score=0.5) == CORNERS
    with pytest.raises(InputError, match=r"line 2: "):
        boxes(header, f"{unusable},0.4", "20,10,119,59,0.9")


@pytest.mark.parametrize("name", ["street/boxes", "terrace/detections", "court/labels", "cmc/cmc2"])
def test_real_boxes_raise_no_doubt_and_their_misreadings_do(shared, tmp_path, name):
    source = shared(f"data/rigs/{name}.csv")
    table = open_table(source)
    assert table.problems() == []
    corners = np.array([table.text(column) for column in ("x1", "y1", "x2", "y2")], float).T
    names = zip(table.text("scene"), table.text("camera"), strict=True)
    starts = [f"\n{scene},{camera},1920,1080," for scene, camera in names]
    for header, scale, advice in (
        ("left,top,width,height", 1, "--box-format xyxy"),
        ("x1,y1,x2,y2", 1 / corners.max(), "--box-units fractions"),
        ("x1,y1,x2,y2", 100 / corners.max(), "--box-units percent"),
    ):
        rows = (start + ",".join(map(str, box)) for start, box in zip(starts, corners * scale, strict=True))
        (tmp_path / "t.csv").write_text(f"scene,camera,image_width,image_height,{header}" + "".join(rows))
        (problem,) = open_table(tmp_path / "t.csv").problems()
        assert advice in problem
