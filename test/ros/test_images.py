import math
from array import array

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, RegionOfInterest
from std_msgs.msg import Header

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.errors import PictureError
from nav_rl_ros.ros.images import (
    camera_to_message,
    image_to_compressed_message,
    image_to_message,
    message_to_image,
    message_to_picture,
)

BAYER_ENCODINGS = ["bayer_rggb8", "bayer_bggr8", "bayer_gbrg8", "bayer_grbg8"]
YUV_ENCODINGS = ["uyvy", "yuv422", "yuyv", "yuv422_yuy2", "nv12", "nv21"]
ENCODINGS = ["rgb8", "bgr8", "rgba8", "bgra8", "mono8", "mono16", *YUV_ENCODINGS, *BAYER_ENCODINGS]


def make_image(width=96, height=64):
    return cv2.resize(np.random.default_rng(0).integers(30, 226, (2, 3, 3), dtype=np.uint8), (width, height))


def encode_rows(image, encoding, big_endian=False):
    """Return the rows of bytes for `image` in `encoding`, computed independently of OpenCV."""
    planes = dict(zip("rgb", np.moveaxis(image, 2, 0), strict=True), a=np.zeros_like(image[..., 0]))
    if encoding.startswith("mono"):
        samples_16bit = (planes["g"] * np.uint16(256) + 7).astype(">u2" if big_endian else "<u2")
        return planes["g"] if encoding == "mono8" else samples_16bit.view(np.uint8)
    if encoding in BAYER_ENCODINGS:
        mosaic = np.empty_like(planes["g"])
        for index, channel in enumerate(encoding[6:10]):
            mosaic[index // 2 :: 2, index % 2 :: 2] = planes[channel][index // 2 :: 2, index % 2 :: 2]
        return mosaic
    if encoding not in YUV_ENCODINGS:
        return np.dstack([planes[name] for name in encoding[:-1]]).reshape(len(image), -1)
    bt601 = np.array([[0.257, 0.504, 0.098], [-0.148, -0.291, 0.439], [0.439, -0.368, -0.071]])
    y, u, v = np.moveaxis((image @ bt601.T + (16.5, 128.5, 128.5)).astype(np.uint8), 2, 0)
    chroma = np.dstack([v, u] if encoding == "nv21" else [u, v])[:, ::2].reshape(y.shape)
    if encoding.startswith("nv"):
        return np.vstack([y, chroma[::2]])
    return np.dstack([chroma, y] if encoding in ("uyvy", "yuv422") else [y, chroma]).reshape(len(y), -1)


def make_raw_message(image, encoding, padding=0, big_endian=False):
    rows = np.pad(encode_rows(image, encoding, big_endian), ((0, 0), (0, padding)), constant_values=255)
    height, width = image.shape[:2]
    fields = {"encoding": encoding, "is_bigendian": int(big_endian), "step": rows.shape[1]}
    return Image(width=width, height=height, data=array("B", rows.tobytes()), **fields)


def make_compressed_message(pixels, extension, image_format):
    return CompressedImage(format=image_format, data=array("B", cv2.imencode(extension, pixels)[1].tobytes()))


def assert_images_close(image, expected):
    assert image.shape == expected.shape and image.dtype == np.uint8
    assert np.abs(image.astype(int) - expected).mean() < 3


@pytest.mark.parametrize("encoding", ENCODINGS)
@given(st.integers(32, 80), st.integers(32, 80), st.integers(0, 9), st.booleans(), st.booleans())
def test_message_to_image_decodes_every_encoding_and_padding(
    encoding, half_width, half_height, padding, big_endian, wrong_step
):
    image = make_image(2 * half_width, 2 * half_height)
    message = make_raw_message(image, encoding, padding, big_endian)
    if wrong_step:
        message.step = half_width
    assert_images_close(message_to_image(message), image[..., [1, 1, 1]] if "mono" in encoding else image)


def test_message_to_image_accepts_nv12_step_that_includes_chroma_plane():
    message = make_raw_message(make_image(), "nv12")
    message.step = message.step * 3 // 2
    assert_images_close(message_to_image(message), make_image())


def test_message_to_image_is_exact_and_zero_copy_for_unpadded_rgb8():
    flipped = make_image()[::-1]
    message = image_to_message(flipped, Header(frame_id="camera"))
    assert np.array_equal(message_to_image(message), flipped) and message.header.frame_id == "camera"
    assert np.shares_memory(message_to_image(message), np.frombuffer(message.data, np.uint8))


def test_conversions_decode_every_compressed_format():
    rgb, bgr = make_image(), make_image()[..., ::-1]
    messages = [
        make_compressed_message(bgr, ".jpg", image_format)
        for image_format in ("rgb8; jpeg compressed bgr8", "jpeg", "")
    ]
    messages += [
        image_to_compressed_message(rgb),
        make_compressed_message(bgr, ".png", "png"),
        make_compressed_message(rgb, ".jpg", "jpeg compressed rgb8"),
    ]
    messages += [
        make_compressed_message(encode_rows(rgb, name), ".png", f"{name}; png compressed ")
        for name in BAYER_ENCODINGS
    ]
    for message in messages:
        assert_images_close(message_to_image(message), rgb)
        assert_images_close(message_to_picture(message, None).image, rgb)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_message_to_image_rejects_truncated_data(encoding):
    for fraction in (1 / 2, 2 / 3, 0.99):
        message = make_raw_message(make_image(), encoding)
        message.data = message.data[: int(len(message.data) * fraction)]
        with pytest.raises(PictureError, match="truncated"):
            message_to_image(message)


@pytest.mark.parametrize(
    ("message", "expected_error"),
    [
        (Image(), "empty"),
        (CompressedImage(), "empty"),
        (Image(width=2, height=1, step=4, encoding="16UC1", data=bytes(4)), "depth"),
        (Image(width=1, height=1, step=4, encoding="32FC1", data=bytes(4)), "depth"),
        (CompressedImage(format="16UC1; compressedDepth png", data=bytes(40)), "depth"),
        (Image(width=1, height=1, step=4, encoding="h264", data=bytes(4)), "h264"),
        (Image(width=3, height=1, step=6, encoding="yuyv", data=bytes(6)), "odd"),
        (Image(width=10**5, height=10**5, encoding="rgb8", data=bytes(4)), "too large"),
        (
            CompressedImage(format="jpeg", data=image_to_compressed_message(make_image()).data[:-200]),
            "truncated",
        ),
    ],
)
def test_message_to_picture_rejects_invalid_message_with_reason(message, expected_error):
    with pytest.raises(PictureError, match=expected_error):
        message_to_picture(message, None)


@given(st.integers(32, 480), st.integers(32, 480), st.floats(20, 140))
def test_message_to_picture_preserves_pinhole_image(width, height, fov):
    image = make_image(width, height)
    picture = message_to_picture(
        image_to_message(image), camera_to_message(Camera(width, height, fov), Header())
    )
    assert np.array_equal(picture.image, image) and picture.vertical_fov_deg == pytest.approx(fov)


@pytest.mark.parametrize("k", [[0.0] * 9, np.eye(3).ravel(), [math.nan] * 9])
def test_message_to_picture_has_no_fov_without_calibration(k):
    picture = message_to_picture(image_to_message(make_image()), CameraInfo(width=96, height=64, k=k))
    assert np.array_equal(picture.image, make_image()) and picture.vertical_fov_deg is None


@pytest.mark.parametrize("size", [(1920, 1080), (640, 360), (250, 250)])
@pytest.mark.parametrize("to_message", [image_to_message, image_to_compressed_message])
def test_message_to_picture_scales_calibration_to_image_size(size, to_message):
    picture = message_to_picture(
        to_message(make_image(*size)), camera_to_message(Camera(1280, 720, 55), Header())
    )
    assert len(picture.image) == min(size[1], 480) and picture.vertical_fov_deg == pytest.approx(55, abs=0.1)


def test_message_to_picture_reduces_fov_to_region_of_interest():
    camera_info = camera_to_message(Camera(192, 128, 90), Header())
    camera_info.roi = RegionOfInterest(x_offset=48, y_offset=32, width=96, height=64)
    fov = message_to_picture(image_to_message(make_image()), camera_info).vertical_fov_deg
    assert fov == pytest.approx(math.degrees(2 * math.atan(0.5)))


def render_pattern(x, y):
    """Return the color of a synthetic pattern along the ray (x, y, 1)."""
    return (np.dstack([np.sin(9 * x), np.sin(9 * y), np.cos(5 * (x + y))]) * 100 + 128).astype(np.uint8)


@pytest.mark.parametrize(
    ("model", "d"),
    [
        ("plumb_bob", [0.0] * 5),
        ("plumb_bob", [-0.2, 0.05, 0.002, -0.001, 0.0]),
        ("rational_polynomial", [0.2, 0.0, 0.0, 0.0, 0.0, 0.05, 0.0, 0.0]),
        ("equidistant", [0.02, -0.01, 0.0, 0.0]),
    ],
)
def test_message_to_picture_undistorts_to_centered_pinhole(model, d):
    k = np.array([[260.0, 0, 170], [0, 235, 112], [0, 0, 1]])
    pixels = np.dstack(np.meshgrid(np.arange(320.0), np.arange(240.0))).reshape(-1, 1, 2)
    rays = (cv2.fisheye if model == "equidistant" else cv2).undistortPoints(pixels, k, np.array(d))
    distorted_image = render_pattern(*np.moveaxis(rays.reshape(240, 320, 2), 2, 0))
    camera_info = CameraInfo(width=320, height=240, k=k.ravel(), d=d, distortion_model=model)
    picture = message_to_picture(image_to_message(distorted_image), camera_info)
    height, width = picture.image.shape[:2]
    focal_length = Camera(width, height, picture.vertical_fov_deg).focal_length
    axes = [(np.arange(size) - (size - 1) / 2) / focal_length for size in (width, height)]
    assert np.abs(picture.image.astype(int) - render_pattern(*np.meshgrid(*axes))).max() <= 4
    assert picture.vertical_fov_deg > 45


def test_message_to_picture_rejects_unknown_distortion_model():
    camera_info = camera_to_message(Camera(96, 64), Header())
    camera_info.distortion_model, camera_info.d = "double_sphere", [0.5, 0.1]
    with pytest.raises(PictureError, match="double_sphere"):
        message_to_picture(image_to_message(make_image()), camera_info)
