"""Read a directory of images with camera poses, described by its `poses.json`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from nav_rl_ros.core.camera import MAX_FRAME_SIDE, Camera, CameraMount, Image, Picture
from nav_rl_ros.core.errors import PictureError, SceneError, format_single_line
from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.occupancy_grid import MAX_GRID_EXTENT
from nav_rl_ros.core.paths import expand_user, read_limited_bytes
from nav_rl_ros.core.pose import Pose, wrap_angle
from nav_rl_ros.core.recording import MAX_FRAMES, Recording
from nav_rl_ros.core.settings import format_validation_error
from nav_rl_ros.storage.frames import JpegFrames
from nav_rl_ros.storage.images import MAX_BYTES, MAX_SHORT_SIDE, PLAUSIBLE_FOV_DEG, decode_image

INDEX_FILENAME = "poses.json"
MAX_INDEX_MB = 200
MAX_CAMERA_HEIGHT = 10.0  # metres
MAX_PRINCIPAL_POINT_OFFSET = 0.4  # fraction of the image side

_Angle = Annotated[float, Field(ge=-math.tau, le=math.tau)]  # the bounds reject most values in degrees
_Side = Annotated[int, Field(ge=16, le=4 * MAX_FRAME_SIDE)]


class _Schema(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class _Intrinsics(_Schema):
    width: _Side
    height: _Side
    fx: float = Field(gt=0)
    fy: float = Field(gt=0)
    cx: float
    cy: float


class _Scanner(_Schema):
    x: float = Field(0.0, ge=-2, le=2)
    y: float = Field(0.0, ge=-2, le=2)
    yaw: _Angle = 0.0
    angle_min: _Angle
    angle_increment: _Angle


class _Frame(_Schema):
    image: str
    role: Literal["survey", "query"] = "survey"
    x: float
    y: float
    z: float = Field(ge=0, le=MAX_CAMERA_HEIGHT)
    yaw: float
    pitch: float = Field(0.0, ge=-math.pi / 2, le=math.pi / 2)
    roll: float = Field(0.0, ge=-math.pi, le=math.pi)
    scan_cm: list[Annotated[float, Field(ge=0)]] | None = None

    @property
    def pose(self) -> Pose:
        return Pose(self.x, self.y, wrap_angle(self.yaw))


class _Index(_Schema):
    intrinsics: _Intrinsics
    platform: Literal["robot", "handheld"] = "robot"
    scanner: _Scanner | None = None
    frames: list[_Frame] = Field(max_length=MAX_FRAMES)


class PosedQuery(NamedTuple):
    path: Path
    pose: Pose  # the camera's true x, y and yaw
    mount: CameraMount  # the camera's true z, pitch and roll
    scan: Scan | None


@dataclass(frozen=True, eq=False)
class PosedImages:
    """The base frame of each pose is on the floor below the camera, so poses equal those in the index."""

    survey: Recording
    queries: list[PosedQuery]
    platform: Literal["robot", "handheld"]
    _intrinsics: _Intrinsics

    def read_query(self, query: PosedQuery) -> Picture:
        """Return the image of `query`, rectified to `survey.camera`, with its field of view and no mount."""
        camera = self.survey.camera
        return Picture(_read_rectified_image(query.path, self._intrinsics, camera), camera.vertical_fov_deg)


def read_posed_images(directory: Path | str) -> PosedImages:
    directory = expand_user(directory)
    index_path = directory / INDEX_FILENAME
    try:
        if not index_path.is_file():
            raise ValueError("there is no such file")
        text = read_limited_bytes(index_path, MAX_INDEX_MB).decode("utf-8-sig")
        return _read_frames(directory, _Index.model_validate_json(text))
    except ValidationError as error:
        raise SceneError(f"can't use {index_path}: {format_validation_error(error)}") from error
    except (OSError, ValueError) as error:
        raise SceneError(f"can't use {index_path}: {format_single_line(error)}") from error


def _read_frames(directory: Path, index: _Index) -> PosedImages:
    frames = [frame for frame in index.frames if frame.role == "survey"]
    if not frames:
        raise ValueError("no frame has role='survey'")
    poses = [frame.pose for frame in frames]
    if (extent := np.ptp(np.array(poses)[:, :2], axis=0).max()) > MAX_GRID_EXTENT:
        raise ValueError(
            f"x and y span {extent:g}, and the limit is {MAX_GRID_EXTENT} m; are they in metres?"
        )
    frame_mounts = np.array([(frame.pitch, frame.roll, frame.z) for frame in frames])
    pitch, roll, z = np.median(frame_mounts, axis=0).tolist()
    mount_offsets = frame_mounts - (pitch, roll, z)
    camera = _get_rectified_camera(index.intrinsics, z)
    scans = [_make_scan(frame, index.scanner) for frame in frames]
    queries = [
        PosedQuery(
            _resolve_image_path(directory, frame.image),
            frame.pose,
            CameraMount(z=frame.z, pitch=frame.pitch, roll=frame.roll),
            _make_scan(frame, index.scanner),
        )
        for frame in index.frames
        if frame.role == "query"
    ]
    paths = [_resolve_image_path(directory, frame.image) for frame in frames]
    survey = Recording(
        camera,
        JpegFrames((_read_rectified_image(path, index.intrinsics, camera) for path in paths), str(directory)),
        poses,
        scans=scans if any(scans) else None,
        mount=CameraMount(z=z, pitch=pitch, roll=roll),
        mount_offsets=mount_offsets if mount_offsets.any() else None,
    )
    return PosedImages(survey, queries, index.platform, index.intrinsics)


def _resolve_image_path(directory: Path, name: str) -> Path:
    path = directory / name
    if not path.resolve().is_relative_to(directory.resolve()):
        raise ValueError(f"image={name!r} is outside {directory}")
    if not path.is_file():
        raise ValueError(f"image={name!r} is not a file")
    return path


def _make_scan(frame: _Frame, scanner: _Scanner | None) -> Scan | None:
    if not frame.scan_cm:
        return None
    if scanner is None:
        raise ValueError(f"image={frame.image!r} has 'scan_cm', but there is no 'scanner'")
    ranges = np.array(frame.scan_cm) / 100
    angles = scanner.angle_min + scanner.angle_increment * np.arange(len(ranges))
    # Glass and dark surfaces also give no return, so 0 is an invalid measurement rather than free space.
    return Scan(angles, np.where(ranges > 0, ranges, np.nan), Pose(scanner.x, scanner.y, scanner.yaw))


def _get_rectified_camera(intrinsics: _Intrinsics, mount_height: float) -> Camera:
    """Return the widest camera with a centred principal point and square pixels inside `intrinsics`."""
    tangents = []
    for axis, side, focal_length, center in (
        ("x", intrinsics.width, intrinsics.fx, intrinsics.cx),
        ("y", intrinsics.height, intrinsics.fy, intrinsics.cy),
    ):
        offset = abs(center - (side - 1) / 2)
        if offset > MAX_PRINCIPAL_POINT_OFFSET * side:
            raise ValueError(f"intrinsics.c{axis}={center:g} is too far from the centre of {side} pixels")
        tangents.append((side / 2 - offset) / focal_length)
        if not PLAUSIBLE_FOV_DEG[0] < math.degrees(2 * math.atan(tangents[-1])) < PLAUSIBLE_FOV_DEG[1]:
            raise ValueError(f"intrinsics.f{axis}={focal_length:g} is implausible; is it in pixels?")
    focal_length = min(
        intrinsics.fx, intrinsics.fy, MAX_SHORT_SIDE / 2 / min(tangents), MAX_FRAME_SIDE / 2 / max(tangents)
    )
    width, height = (max(round(2 * tangent * focal_length), 1) for tangent in tangents)
    return Camera(width, height, math.degrees(2 * math.atan(height / 2 / focal_length)), mount_height)


def _read_rectified_image(path: Path, intrinsics: _Intrinsics, camera: Camera) -> Image:
    try:
        image = decode_image(read_limited_bytes(path, MAX_BYTES // 10**6), str(path), full_size=True).image
    except (OSError, ValueError) as error:
        raise PictureError(f"can't read {path}: {format_single_line(error)}") from error
    if image.shape[:2] != (intrinsics.height, intrinsics.width):
        raise PictureError(
            f"{path} is {image.shape[1]}x{image.shape[0]}, "
            f"but the intrinsics in {INDEX_FILENAME} are for {intrinsics.width}x{intrinsics.height}"
        )
    crop_size = (
        round(camera.width * intrinsics.fx / camera.focal_length),
        round(camera.height * intrinsics.fy / camera.focal_length),
    )
    cropped = cv2.getRectSubPix(image, crop_size, (intrinsics.cx, intrinsics.cy))
    return cv2.resize(cropped, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
