import io
import math
import struct
import zlib

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, ImageCms

from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.errors import PictureError
from nav_rl_ros.storage import images
from nav_rl_ros.storage.images import decode_image, encode_png, read_image

FORMATS = ["JPEG", "PNG", "WEBP", "HEIF"]


def make_image(width=160, height=120):
    patches = np.random.default_rng(0).integers(30, 226, (3, 4, 3), dtype=np.uint8)
    return cv2.resize(patches, (width, height))


def encode_image(image, image_format, mode="RGB", **options):
    file = io.BytesIO()
    PIL.Image.fromarray(image).convert(mode).save(file, image_format, **options)
    return file.getvalue()


def make_exif(orientation=1, **lens_tags):
    tags = PIL.Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    tags[ExifTags.IFD.Exif] = {ExifTags.Base[name]: value for name, value in lens_tags.items()}
    return tags.tobytes()


def assert_images_close(image, expected):
    assert image.shape == expected.shape and image.dtype == np.uint8
    assert np.abs(image.astype(int) - expected).mean() < 4


@pytest.mark.parametrize("image_format", FORMATS)
@pytest.mark.parametrize(("orientation", "quarter_turns"), [(1, 0), (3, 2), (6, 1), (8, 3)])
def test_decode_image_applies_exif_orientation(image_format, orientation, quarter_turns):
    data = encode_image(
        np.rot90(make_image(), quarter_turns),
        image_format,
        exif=make_exif(orientation, FocalLengthIn35mmFilm=26),
    )
    picture = decode_image(data)
    assert_images_close(picture.image, make_image())
    assert picture.vertical_fov_deg == pytest.approx(53.06, abs=0.05)


@pytest.mark.parametrize(
    ("image_format", "mode"), [("JPEG", "CMYK"), ("PNG", "RGBA"), ("PNG", "P"), ("WEBP", "RGBA")]
)
def test_decode_image_converts_color_modes(image_format, mode):
    image = make_image() // 51 * 51 if mode == "P" else make_image()
    assert_images_close(decode_image(encode_image(image, image_format, mode)).image, image)


def test_decode_image_converts_grayscale_and_16_bit():
    gray = make_image()[..., 0]
    for data in (
        encode_image(gray, "PNG", "L"),
        encode_image(gray, "PNG", "LA"),
        encode_image(gray * np.uint16(257), "PNG", "I;16"),
    ):
        assert np.array_equal(decode_image(data).image, np.dstack([gray] * 3))
    png_16_bit = cv2.imencode(".png", make_image()[..., ::-1] * np.uint16(257))[1].tobytes()
    assert np.array_equal(decode_image(png_16_bit).image, make_image())


def test_decode_image_accepts_valid_and_corrupt_icc_profiles():
    for profile in ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"broken":
        assert_images_close(
            decode_image(encode_image(make_image(), "JPEG", icc_profile=profile)).image, make_image()
        )


def test_decode_image_downscales_48_megapixel_portrait():
    picture = decode_image(
        encode_image(make_image(8000, 6000), "JPEG", exif=make_exif(6, FocalLengthIn35mmFilm=26))
    )
    assert_images_close(picture.image, np.rot90(make_image(640, 480), -1))
    assert picture.vertical_fov_deg == pytest.approx(67.3, abs=0.1)


def test_decode_image_downscales_by_averaging():
    stripes = np.zeros((960, 1280, 3), np.uint8)
    stripes[:, ::2] = 200
    assert np.all(decode_image(encode_image(stripes, "PNG")).image == 100)


@pytest.mark.parametrize("image_format", ["PNG", "HEIF"])
def test_decode_image_strip_resize_matches_full_resize(monkeypatch, image_format):
    monkeypatch.setattr(images, "_STRIP_PIXEL_COUNT", 50_000)
    data = encode_image(make_image(722, 542), image_format, "RGBA")
    expected = PIL.Image.open(io.BytesIO(data)).convert("RGB").resize((639, 480), PIL.Image.Resampling.BOX)
    assert np.array_equal(decode_image(data).image, expected)


def test_decode_image_reads_fov_from_sensor_size_or_returns_none():
    sensor_tags = {"FocalPlaneXResolution": 1000, "FocalPlaneResolutionUnit": 3}
    tags = make_exif(FocalLength=20, ExifImageWidth=4000, ExifImageHeight=3000, **sensor_tags)
    fov = decode_image(encode_image(make_image(), "JPEG", exif=tags)).vertical_fov_deg
    assert fov == pytest.approx(math.degrees(2 * math.atan(15 / 20)))
    for tags in b"", make_exif(FocalLength=4), make_exif(0, FocalLengthIn35mmFilm=0), b"Exif\0\0broken":
        assert decode_image(encode_image(make_image(), "JPEG", exif=tags)).vertical_fov_deg is None


@given(st.integers(1, 480), st.integers(1, 700), st.none() | st.floats(5, 170))
def test_encode_png_round_trip_is_lossless(height, width, fov):
    image = np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8)
    picture = decode_image(encode_png(Picture(image, fov)))
    assert np.array_equal(picture.image, image) and picture.vertical_fov_deg == fov


@pytest.mark.parametrize("image_format", FORMATS)
def test_decode_image_rejects_truncated_data(image_format):
    data = encode_image(make_image(), image_format)
    for fraction in np.linspace(0.01, 0.95, 20):
        with pytest.raises(PictureError, match=r"sofa is .*truncated"):
            decode_image(data[: int(fraction * len(data))], "sofa")


@pytest.mark.parametrize("image_format", FORMATS)
def test_decode_image_decodes_corrupt_data_or_raises_picture_error(image_format):
    data = np.frombuffer(
        encode_image(make_image(), image_format, exif=make_exif(6, FocalLengthIn35mmFilm=26)), np.uint8
    )
    rng, rejected_count = np.random.default_rng(0), 0
    for _ in range(100):
        corrupted = data.copy()
        corrupted[rng.integers(0, 300, 3)] = rng.integers(0, 256, 3)
        try:
            assert decode_image(corrupted.tobytes()).image.shape[2] == 3
        except PictureError:
            rejected_count += 1
    assert rejected_count


@pytest.mark.parametrize("side", [9500, 60000])
def test_decode_image_rejects_excess_pixel_count_from_header(side):
    data = encode_image(make_image(), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(PictureError, match="80 megapixels"):
        decode_image(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


def test_read_image_validates_file(tmp_path, monkeypatch):
    path = tmp_path / "café table.jpg"
    with pytest.raises(PictureError, match=r"can't read .*café table"):
        read_image(path)
    path.touch()
    with pytest.raises(PictureError, match="is empty"):
        read_image(path)
    path.write_bytes(encode_image(np.ones((9, 9), np.float32), "TIFF", "F"))
    with pytest.raises(PictureError, match="depth"):
        read_image(path)
    path.write_bytes(encode_image(make_image(), "JPEG"))
    assert_images_close(read_image(path).image, make_image())
    monkeypatch.setattr(images, "MAX_BYTES", 100)
    with pytest.raises(PictureError, match="too large"):
        read_image(path)
