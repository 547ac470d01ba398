"""Image encoding and decoding, with EXIF orientation, conversion to 8-bit sRGB and downscaling."""

import io
import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pillow_heif
from PIL import ExifTags, ImageCms, ImageOps, PngImagePlugin

from nav_rl_ros.core.camera import Image, Picture
from nav_rl_ros.core.errors import PictureError, format_single_line
from nav_rl_ros.core.paths import expand_user

MAX_SHORT_SIDE = 480
MAX_PIXELS = 80_000_000
MAX_BYTES = 200_000_000
JPEG_QUALITY = 92
PLAUSIBLE_FOV_DEG = (1.0, 175.0)

_FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "TIFF", "BMP")
_RESIZABLE_MODES = ("RGB", "L", "CMYK")
_BOX_FILTER = PIL.Image.Resampling.BOX
_STRIP_PIXEL_COUNT = 2_000_000
_FOV_KEY = "vertical_fov_deg"
_FILM_DIAGONAL_MM = math.hypot(36, 24)
_EXIF_UNIT_MM = {2: 25.4, 3: 10.0, 4: 1.0}

pillow_heif.register_heif_opener()


def read_image(path: Path | str) -> Picture:
    path = expand_user(path)
    try:
        _check_byte_count(path.stat().st_size, str(path))
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)  # st_size is not meaningful for a pipe
    except OSError as error:
        raise PictureError(f"can't read {path}: {error.strerror}") from error
    return decode_image(data, str(path))


def decode_image(data: bytes, name: str = "the image", *, full_size: bool = False) -> Picture:
    """Decode `data`, limiting the shorter side to MAX_SHORT_SIDE unless `full_size` is set."""
    if not len(data):
        raise PictureError(f"{name} is empty")
    _check_byte_count(len(data), name)
    try:
        # Ignore Pillow's size and malformed-EXIF warnings: MAX_PIXELS applies, and EXIF is optional.
        with warnings.catch_warnings(action="ignore"):
            return _decode_to_srgb(data, name, full_size)
    except PIL.Image.DecompressionBombError as error:
        raise PictureError(f"{name} is too large: the limit is {MAX_PIXELS // 10**6} megapixels") from error
    except PIL.UnidentifiedImageError as error:
        raise PictureError(f"{name} is not a JPEG, PNG, WebP or HEIC image, or is truncated") from error
    except (OSError, ValueError, IndexError, SyntaxError, EOFError, RuntimeError) as error:
        raise PictureError(f"{name} is truncated or corrupt: {format_single_line(error)}") from error


def encode_png(picture: Picture) -> bytes:
    """Encode `picture` as a PNG from which `decode_image` restores the pixels and field of view."""
    metadata = PngImagePlugin.PngInfo()
    if picture.vertical_fov_deg is not None:
        metadata.add_text(_FOV_KEY, repr(float(picture.vertical_fov_deg)))
    file = io.BytesIO()
    PIL.Image.fromarray(picture.image).save(file, "PNG", pnginfo=metadata, compress_level=1)
    return file.getvalue()


def encode_jpeg(image: Image) -> bytes:
    file = io.BytesIO()
    PIL.Image.fromarray(image).save(file, "JPEG", quality=JPEG_QUALITY)
    return file.getvalue()


def downscale_image(image: Image) -> Image:
    size = _compute_downscaled_size(image.shape[1], image.shape[0])
    # Halving is the area filter's fast path, but only for even sides.
    while image.shape[1] >= 2 * size[0] and not (image.shape[0] % 2 or image.shape[1] % 2):
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return image if size == image.shape[1::-1] else cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def check_pixel_count(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS:
        limit = MAX_PIXELS // 10**6
        raise PictureError(f"{name} is too large: {width}x{height}, and the limit is {limit} megapixels")


def _check_byte_count(byte_count: int, name: str) -> None:
    if byte_count > MAX_BYTES:
        raise PictureError(f"{name} is too large: the limit is {MAX_BYTES // 10**6} MB")


def _compute_downscaled_size(width: int, height: int) -> tuple[int, int]:
    scale = min(1.0, MAX_SHORT_SIDE / min(width, height))
    return round(width * scale), round(height * scale)


def _decode_to_srgb(data: bytes, name: str, full_size: bool) -> Picture:
    source: PIL.Image.Image = PIL.Image.open(io.BytesIO(data), formats=_FORMATS)
    check_pixel_count(*source.size, name)
    if source.mode == "F":
        raise PictureError(f"{name} contains floating-point values: a depth image is not supported")
    size = source.size if full_size else _compute_downscaled_size(*source.size)
    # Draft mode decodes a JPEG at down to 1/8 scale, or uses a HEIC thumbnail if it is large enough.
    is_draft = source.draft(None, size) is not None
    if source.format == "HEIF" and not is_draft:
        downscaled = _resize_strips(_iterate_heif_strips(data), size)
    elif source.mode in _RESIZABLE_MODES:
        downscaled = source.resize(size, _BOX_FILTER)
    else:
        downscaled = _resize_strips(_iterate_strips(source), size)
    downscaled = _convert_to_srgb(downscaled, source.info.get("icc_profile"))
    downscaled.info = {"exif": _extract_orientation_exif(source)}
    image = np.array(ImageOps.exif_transpose(downscaled))
    return Picture(image, _read_vertical_fov_deg(source, image.shape[1], image.shape[0]))


def _extract_orientation_exif(source: PIL.Image.Image) -> bytes:
    # Transposing rewrites the EXIF, which fails on the malformed tags that some cameras write.
    exif = PIL.Image.Exif()
    orientation = source.getexif().get(ExifTags.Base.Orientation, 1)
    exif[ExifTags.Base.Orientation] = int(orientation) if orientation in range(1, 9) else 1
    return exif.tobytes()


def _iterate_strips(source: PIL.Image.Image) -> Iterator[PIL.Image.Image]:
    source.load()
    row_count = math.ceil(_STRIP_PIXEL_COUNT / source.width)
    for top in range(0, source.height, row_count):
        yield source.crop((0, top, source.width, min(top + row_count, source.height)))


def _iterate_heif_strips(data: bytes) -> Iterator[PIL.Image.Image]:
    """Yield strips directly from the decoder's buffer, which Pillow would copy in full."""
    pixels = np.asarray(pillow_heif.open_heif(io.BytesIO(data)))
    row_count = math.ceil(_STRIP_PIXEL_COUNT / pixels.shape[1])
    for top in range(0, len(pixels), row_count):
        yield PIL.Image.fromarray(pixels[top : top + row_count])


def _resize_strips(strips: Iterable[PIL.Image.Image], size: tuple[int, int]) -> PIL.Image.Image:
    """Convert and horizontally resize one strip at a time, to avoid a second full-size image."""
    resized_strips = [
        np.asarray(_convert_to_8bit(strip).resize((size[0], strip.height), _BOX_FILTER)) for strip in strips
    ]
    return PIL.Image.fromarray(np.vstack(resized_strips)).resize(size, _BOX_FILTER)


def _convert_to_8bit(source: PIL.Image.Image) -> PIL.Image.Image:
    """Discard alpha instead of compositing, because transparent pixels still contain scene colours."""
    if source.mode.startswith("I"):  # Pillow's own conversion clips at 255
        return PIL.Image.fromarray((np.asarray(source) >> 8).astype(np.uint8))
    return source if source.mode in _RESIZABLE_MODES else source.convert("RGB")


def _convert_to_srgb(downscaled: PIL.Image.Image, profile: bytes | None) -> PIL.Image.Image:
    if profile:
        with suppress(ImageCms.PyCMSError):  # without a valid profile, colours are approximate
            srgb = ImageCms.createProfile("sRGB")
            downscaled = (
                ImageCms.profileToProfile(downscaled, io.BytesIO(profile), srgb, outputMode="RGB")
                or downscaled
            )
    return downscaled.convert("RGB")


def _read_vertical_fov_deg(source: PIL.Image.Image, width: int, height: int) -> float | None:
    """Return the FOV of the upright `width` x `height` image, or None for missing or implausible tags."""
    try:
        if _FOV_KEY in source.info:
            fov = float(source.info[_FOV_KEY])
        else:
            tags = source.getexif().get_ifd(ExifTags.IFD.Exif)
            focal_length = _compute_normalized_focal_length(tags) * math.hypot(width, height)
            fov = math.degrees(2 * math.atan(height / 2 / focal_length))
    except (LookupError, TypeError, ValueError, ZeroDivisionError):
        return None
    return fov if PLAUSIBLE_FOV_DEG[0] <= fov <= PLAUSIBLE_FOV_DEG[1] else None


def _compute_normalized_focal_length(tags: dict) -> float:
    """Return the focal length divided by the image diagonal."""
    tag = ExifTags.Base
    if tags.get(tag.FocalLengthIn35mmFilm):
        return float(tags[tag.FocalLengthIn35mmFilm]) / _FILM_DIAGONAL_MM
    unit_mm = _EXIF_UNIT_MM[tags.get(tag.FocalPlaneResolutionUnit, 2)]
    focal_length_pixels = float(tags[tag.FocalLength]) * float(tags[tag.FocalPlaneXResolution]) / unit_mm
    return focal_length_pixels / math.hypot(tags[tag.ExifImageWidth], tags[tag.ExifImageHeight])
