"""Lazy frame sequences, for recordings too large to hold in memory as arrays."""

from collections.abc import Iterable, Sequence
from typing import Any

import h5py

from nav_rl_ros.core.camera import Image
from nav_rl_ros.core.errors import PictureError, SceneError
from nav_rl_ros.storage.images import decode_image, encode_jpeg


class JpegFrames(Sequence[Image]):
    """Frames stored as JPEG and decoded on access."""

    def __init__(self, images: Iterable[Image] = (), name: str = "the recording") -> None:
        self.encoded, self._name = [encode_jpeg(image) for image in images], name

    def append(self, image: Image) -> None:
        self.encoded.append(encode_jpeg(image))

    def __len__(self) -> int:
        return len(self.encoded)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            sliced_frames = JpegFrames(name=self._name)
            sliced_frames.encoded = self.encoded[index]
            return sliced_frames
        try:
            return decode_image(self.encoded[index], f"frame {index} of {self._name}", full_size=True).image
        except PictureError as error:
            raise SceneError(str(error)) from error


class Hdf5Frames(Sequence[Image]):
    """Frames read from `dataset` on access. The file closes when this object is garbage-collected."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: Any) -> Any:
        try:
            return self._dataset[index]
        except OSError as error:
            raise SceneError(f"frame {index} of {self._dataset.file.filename} is corrupt") from error
