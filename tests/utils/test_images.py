import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from mmmcia.utils.errors import InputError
from mmmcia.utils.images import image_size, read_image, write_image

# Six flat blocks survive lossy formats, and look different after every turn and flip.
RGB = np.random.default_rng(0).integers(0, 256, (2, 3, 3), np.uint8).repeat(32, 0).repeat(32, 1)
NOISE = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)


def assert_shows(path, expected):
    pixels = read_image(path)
    assert (pixels.dtype, pixels.shape, image_size(path)) == (np.uint8, expected.shape, expected.shape[1::-1])
    assert np.abs(pixels.astype(int) - expected).mean() < 3


def exif(orientation):
    block = Image.Exif()
    block[ExifTags.Base.Orientation] = orientation
    return block


def png_chunk(content):
    return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))


@pytest.mark.parametrize(
    "name",
    [
        *("L.jpg", "L.png", "1.png", "LA.png", "P.png", "P.bmp", "RGB.jfif", "CMYK.jpg", "CMYK.tif"),
        *("RGBA.png", "RGBA.webp", "RGBA.tif", "LA.tif"),
    ],
)
def test_colour_modes(tmp_path, name):
    image = Image.fromarray(RGB).convert(name.partition(".")[0])
    if "A" in image.mode:
        image.putalpha(100)
    image.save(tmp_path / name)
    assert_shows(tmp_path / name, np.array(image.convert("RGB")))


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bit_files_are_scaled_by_the_bits_in_use(tmp_path, name, bits):
    deep = (RGB.astype(np.uint16) << (bits - 8)) + 1
    cv2.imwrite(str(tmp_path / name), np.dstack([deep[..., ::-1], np.full_like(deep[..., 0], 40_000)]))
    assert_shows(tmp_path / name, RGB)
    cv2.imwrite(str(tmp_path / name), deep[..., ::-1])
    assert_shows(tmp_path / name, RGB)
    cv2.imwrite(str(tmp_path / name), deep[..., 0])
    assert_shows(tmp_path / name, RGB[..., [0, 0, 0]])


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
def test_exif_orientation(tmp_path, name, orientation):
    image = Image.fromarray(RGB)
    image.save(tmp_path / name, exif=exif(orientation))
    image.info["exif"] = exif(orientation).tobytes()
    upright = np.array(ImageOps.exif_transpose(image))
    assert_shows(tmp_path / name, upright)
    assert read_image(tmp_path / name, 4).shape == upright[::4, ::4].shape


def test_an_orientation_outside_the_exif_header_is_ignored_by_size_and_pixels_alike(tmp_path):
    path = tmp_path / "a.png"
    write_image(path, RGB)
    data = path.read_bytes()
    path.write_bytes(data[:-12] + png_chunk(b"eXIf" + exif(6).tobytes()[6:]) + data[-12:])
    assert_shows(path, RGB)
    Image.fromarray(RGB).save(path, "JPEG", xmp=b'<x tiff:Orientation="6"/>')
    assert_shows(path, RGB)
    Image.fromarray(RGB).save(path, "JPEG", exif=b"Exif\0\0damaged block")
    assert_shows(path, RGB)


@pytest.mark.filterwarnings("ignore:Truncated File Read")
@pytest.mark.parametrize("kept", [0, 0.005, 0.5, 0.98])
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.bmp"])
def test_cut_off_files(tmp_path, name, kept):
    path = tmp_path / name
    Image.fromarray(NOISE).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match=name):
        read_image(path)


def test_jpeg_with_a_thumbnail_or_a_trailer(tmp_path):
    path = tmp_path / "a.jpg"
    Image.fromarray(NOISE).save(path, comment=b"a thumbnail ends in \xff\xd9")
    data, pixels = path.read_bytes(), read_image(path)
    path.write_bytes(data + b"a phone's video \xff\xda")
    assert_shows(path, pixels)
    path.write_bytes(data[:-500])
    with pytest.raises(InputError, match="cut off"):
        read_image(path)


@pytest.mark.parametrize("reduction", [1, 8])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_with_a_hole_is_refused(tmp_path, capfd, reduction, progressive):
    path = tmp_path / "a.jpg"
    Image.fromarray(NOISE).save(path, progressive=progressive)
    data = path.read_bytes()
    path.write_bytes(data[:-600] + data[-200:])
    with pytest.raises(InputError, match=r"a\.jpg: .*Corrupt JPEG data"):
        read_image(path, reduction)
    assert capfd.readouterr().err == ""


def test_a_jpeg_with_an_odd_header_is_read(tmp_path):
    path = tmp_path / "a.jpg"
    Image.fromarray(RGB).save(path, quality=95)
    path.write_bytes(path.read_bytes().replace(b"JFIF\0\1", b"JFIF\0\3"))
    assert_shows(path, RGB)


@pytest.mark.parametrize("side", [9_000, 100_000])
def test_the_pixel_limit_needs_only_the_header(tmp_path, side):
    header = png_chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT"))
    with pytest.raises(InputError, match="limit of 80,000,000 pixels"):
        read_image(tmp_path / "a.png")


def test_other_files_are_named(tmp_path):
    Image.new("F", (4, 4)).save(tmp_path / "float.tif")
    Image.new("P", (4, 4)).save(tmp_path / "a.gif")
    for name, message in (("float.tif", "floating-point"), ("a.gif", "not a JPEG"), ("gone.png", "No such")):
        with pytest.raises(InputError, match=f"{name}: .*{message}"):
            image_size(tmp_path / name)


def test_writing_and_reading_a_tiny_image(tmp_path):
    write_image(tmp_path / "é.png", NOISE[:3, :5])
    assert np.array_equal(read_image(tmp_path / "é.png"), NOISE[:3, :5])
    write_image(tmp_path / "é.jpg", NOISE[:3, :5])
    assert read_image(tmp_path / "é.png", 4).shape == read_image(tmp_path / "é.jpg", 4).shape == (1, 2, 3)
    with pytest.raises(InputError, match="must end in"):
        write_image(tmp_path / "a.txt", NOISE)


def test_arrays():
    assert np.array_equal(read_image(np.dstack([RGB, RGB[..., 0]])), RGB)
    assert np.array_equal(read_image(RGB[..., 0].astype(np.uint16) << 8), RGB[..., [0, 0, 0]])
    for wrong in (RGB / 255, RGB.transpose(2, 0, 1), RGB[None], RGB[:0]):
        with pytest.raises(InputError, match="an image array must"):
            read_image(wrong)
