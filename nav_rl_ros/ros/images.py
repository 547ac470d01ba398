"""Conversions between sensor_msgs image messages and RGB arrays."""

from array import array
from typing import NamedTuple

import cv2
import numpy as np
from sensor_msgs.msg import CameraInfo, CompressedImage
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header

from nav_rl_ros.core.camera import Camera, Image, Picture
from nav_rl_ros.core.errors import PictureError
from nav_rl_ros.perception.undistortion import CameraIntrinsics, undistort_image
from nav_rl_ros.storage.images import check_pixel_count, decode_image, downscale_image, encode_jpeg


class _PixelFormat(NamedTuple):
    channel_count: int
    conversion_code: int | None  # for cv2.cvtColor, to RGB
    bytes_per_sample: int = 1
    chroma_subsampled: tuple[bool, bool] = (False, False)  # (horizontally, vertically)


_BAYER_CONVERSION_CODES = {
    "bayer_rggb": cv2.COLOR_BayerBG2RGB,  # OpenCV names a pattern from its second row and column
    "bayer_bggr": cv2.COLOR_BayerRG2RGB,
    "bayer_gbrg": cv2.COLOR_BayerGR2RGB,
    "bayer_grbg": cv2.COLOR_BayerGB2RGB,
}
_CHANNEL_LAYOUTS = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    **{name: (1, code) for name, code in _BAYER_CONVERSION_CODES.items()},
}
_PIXEL_FORMATS = {
    **{
        f"{name}{8 * bytes_per_sample}": _PixelFormat(*layout, bytes_per_sample)
        for name, layout in _CHANNEL_LAYOUTS.items()
        for bytes_per_sample in (1, 2)
    },
    "uyvy": _PixelFormat(2, cv2.COLOR_YUV2RGB_UYVY, chroma_subsampled=(True, False)),
    "yuyv": _PixelFormat(2, cv2.COLOR_YUV2RGB_YUY2, chroma_subsampled=(True, False)),
    "nv12": _PixelFormat(1, cv2.COLOR_YUV2RGB_NV12, chroma_subsampled=(True, True)),
    "nv21": _PixelFormat(1, cv2.COLOR_YUV2RGB_NV21, chroma_subsampled=(True, True)),
}
_ENCODING_ALIASES = {
    "yuv422": "uyvy",
    "yuv422_yuy2": "yuyv",
    "8uc1": "mono8",
    "8uc3": "bgr8",
    "8uc4": "bgra8",
}
_DEPTH_ENCODINGS = ("16uc1", "16sc1", "32fc1", "64fc1", "compresseddepth")


def image_to_message(image: Image, header: Header | None = None) -> ImageMessage:
    height, width = image.shape[:2]
    data = array("B")
    data.frombytes(np.ascontiguousarray(image).data.cast("B"))
    return ImageMessage(
        header=header or Header(), height=height, width=width, encoding="rgb8", step=3 * width, data=data
    )


def image_to_compressed_message(image: Image, header: Header | None = None) -> CompressedImage:
    data = array("B", encode_jpeg(image))
    return CompressedImage(header=header or Header(), format="rgb8; jpeg compressed bgr8", data=data)


def camera_to_message(camera: Camera, header: Header) -> CameraInfo:
    f, cx, cy = camera.focal_length, (camera.width - 1) / 2, (camera.height - 1) / 2
    return CameraInfo(
        header=header,
        width=camera.width,
        height=camera.height,
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=np.array([f, 0, cx, 0, f, cy, 0, 0, 1]),
        r=np.eye(3).ravel(),
        p=np.array([f, 0, cx, 0, 0, f, cy, 0, 0, 0, 1, 0]),
    )


def message_to_image(message: ImageMessage | CompressedImage) -> Image:
    """Decode `message` at full resolution. For unpadded rgb8, the array shares memory with `message.data`."""
    if isinstance(message, CompressedImage):
        return _decode_compressed_image(message, full_size=True).image
    return _decode_raw_image(message)


def message_to_picture(message: ImageMessage | CompressedImage, camera_info: CameraInfo | None) -> Picture:
    """Decode and downscale `message`.

    If `camera_info` has a calibration, undistort to a pinhole model with square pixels and a centered
    principal point.
    """
    if isinstance(message, CompressedImage):
        picture = _decode_compressed_image(message, full_size=False)
    else:
        picture = Picture(downscale_image(_decode_raw_image(message)))
    intrinsics = None if camera_info is None else message_to_intrinsics(camera_info)
    return picture if intrinsics is None else undistort_image(picture.image, intrinsics)


def message_to_intrinsics(camera_info: CameraInfo) -> CameraIntrinsics | None:
    """Return the intrinsics of the region of interest, or None if the camera is uncalibrated."""
    fx, _, cx, _, fy, cy, *_ = camera_info.k.tolist()
    width, height = camera_info.width, camera_info.height
    if camera_info.roi.width and camera_info.roi.height:
        width, height = camera_info.roi.width, camera_info.roi.height
        cx, cy = cx - camera_info.roi.x_offset, cy - camera_info.roi.y_offset
    intrinsics = CameraIntrinsics(
        width, height, fx, fy, cx, cy, camera_info.distortion_model, tuple(camera_info.d)
    )
    return intrinsics if intrinsics.is_plausible else None


def _reject_depth_encoding(encoding: str) -> None:
    if any(depth_encoding in encoding.lower() for depth_encoding in _DEPTH_ENCODINGS):
        raise PictureError(f"encoding '{encoding}' is for a depth image; use the camera's color topic")


def _decode_compressed_image(message: CompressedImage, full_size: bool) -> Picture:
    _reject_depth_encoding(message.format)
    image_format = message.format.lower().strip()
    # image_transport compresses the raw Bayer mosaic. Downscaling before demosaicing would lose the color.
    bayer_code = next(
        (code for name, code in _BAYER_CONVERSION_CODES.items() if image_format.startswith(name)), None
    )
    description = f"the compressed image ('{message.format}')" if image_format else "the compressed image"
    picture = decode_image(bytes(message.data), description, full_size=full_size or bayer_code is not None)
    image = picture.image
    if bayer_code is not None and np.array_equal(image[..., 0], image[..., 2]):
        image = cv2.cvtColor(image[..., 0], bayer_code)
    elif "compressed rgb" in image_format:  # the publisher passed RGB to an encoder that expects BGR
        image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    return Picture(image if full_size else downscale_image(image), picture.vertical_fov_deg)


def _decode_raw_image(message: ImageMessage) -> Image:
    width, height, encoding = message.width, message.height, message.encoding.lower()
    _reject_depth_encoding(message.encoding)
    if not (width and height and len(message.data)):
        raise PictureError(
            f"the image is empty: width={width}, height={height}, {len(message.data)} data bytes"
        )
    check_pixel_count(width, height, "the image")
    pixel_format = _PIXEL_FORMATS.get(_ENCODING_ALIASES.get(encoding, encoding))
    if pixel_format is None:
        raise PictureError(f"encoding '{message.encoding}' is not supported; use rgb8 or bgr8")
    if any(
        is_subsampled and dimension % 2
        for is_subsampled, dimension in zip(pixel_format.chroma_subsampled, (width, height), strict=True)
    ):
        raise PictureError(f"encoding '{encoding}' does not allow odd dimensions; got {width}x{height}")
    row_count = height * 3 // 2 if pixel_format.chroma_subsampled[1] else height
    bytes_per_pixel = pixel_format.channel_count * pixel_format.bytes_per_sample
    # Read only the most significant byte of a 16-bit sample.
    offset = int(pixel_format.bytes_per_sample == 2 and not message.is_bigendian)
    strides = (
        _get_row_stride(message, row_count, width * bytes_per_pixel),
        bytes_per_pixel,
        pixel_format.bytes_per_sample,
    )
    samples = np.ndarray(
        (row_count, width, pixel_format.channel_count), np.uint8, message.data, offset, strides
    )
    samples = np.ascontiguousarray(samples)
    return (
        samples
        if pixel_format.conversion_code is None
        else cv2.cvtColor(samples, pixel_format.conversion_code)
    )


def _get_row_stride(message: ImageMessage, row_count: int, bytes_per_row: int) -> int:
    data_size, stride = len(message.data), message.step
    # Some drivers give `step` in pixels or leave it zero, and some include the NV12 chroma plane in it.
    if stride < bytes_per_row or stride * message.height == data_size:
        stride = max(bytes_per_row, data_size // row_count if data_size % row_count == 0 else 0)
    required_size = (row_count - 1) * stride + bytes_per_row
    if data_size < required_size:
        description = f"{message.width}x{message.height} {message.encoding}"
        raise PictureError(
            f"the image is truncated: {description} requires {required_size} bytes; got {data_size}"
        )
    return stride
