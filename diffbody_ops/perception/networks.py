"""The networks that look at a photo, and where they come from. All are Apache-2.0."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import pooch
import torch

from ..core.errors import DiffBodyError, NetworkFileError
from ..core.weights import Models, WeightFile
from .graph import Graph
from .tflite import read_tflite


def _mediapipe(module: str, name: str, generation: int, sha256: str) -> WeightFile:
    folder = f"https://storage.googleapis.com/mediapipe-assets/modules/{module}"
    return WeightFile(f"{name}.tflite", f"{folder}/{name}.tflite?generation={generation}", sha256)


POSE_DETECTOR = _mediapipe(
    "pose_detection",
    "pose_detection",
    1782183650790966,
    "a63c614bef30d35947f13be361820b1e4e3bec9cfeebf4d11216a18373108e85",
)
POSE_LANDMARKS = _mediapipe(
    "pose_landmark",
    "pose_landmark_heavy",
    1782183666398574,
    "59e42d71bcd44cbdbabc419f0ff76686595fd265419566bd4009ef703ea8e1fe",
)
FACE_DETECTOR = _mediapipe(
    "face_detection",
    "face_detection_short_range",
    1782183508198291,
    "3bc182eb9f33925d9e58b5c8d59308a760f4adea8f282370e428c51212c26633",
)
FACE_LANDMARKS = _mediapipe(
    "face_landmark",
    "face_landmark",
    1782183515518124,
    "c603fa6149219a3e9487dc9abd7a0c24474c77263273d24868378cdf40aa26d1",
)
HAND_LANDMARKS = _mediapipe(
    "hand_landmark",
    "hand_landmark_full",
    1782183530499255,
    "8c026882c9ec059ce0f8e75266bee5a9a23c341a40e0000df755374d3d1b9b68",
)
MEDIAPIPE = (POSE_DETECTOR, POSE_LANDMARKS, FACE_DETECTOR, FACE_LANDMARKS, HAND_LANDMARKS)
SEGMENTER = WeightFile(
    "sam2.1-hiera-tiny.safetensors",
    "https://huggingface.co/facebook/sam2.1-hiera-tiny/resolve/"
    "de431c4043854a71d8101e17995dfe596bf101a5/model.safetensors",
    "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
)
DESCRIBER = WeightFile(
    "dinov2-small.safetensors",
    "https://huggingface.co/facebook/dinov2-small/resolve/"
    "ed25f3a31f01632728cabb09d1542f84ab7b0056/model.safetensors",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
ALL = (*MEDIAPIPE, SEGMENTER, DESCRIBER)


def load(models: Models, file: WeightFile) -> Graph:
    path = models.path(file)
    try:
        return _read(path, path.stat().st_mtime_ns)
    except (ValueError, TypeError, KeyError, IndexError, AttributeError, struct.error) as error:
        raise wrong_file(file, path) from error


def wrong_file(file: WeightFile, path: Path) -> NetworkFileError:
    return NetworkFileError(
        f"{file.name} in {path.parent} is not the expected network. Delete it to have it "
        f"downloaded again, or replace it with {file.url}"
    )


@contextmanager
def naming_wrong_files(models: Models) -> Iterator[None]:
    """A valid network of another kind loads, and fails when it runs. Then its hash tells."""
    try:
        yield
    except DiffBodyError:
        raise
    except (ValueError, RuntimeError, LookupError) as error:
        for file in ALL:
            path = models.folder / file.name
            if path.is_file() and pooch.file_hash(path) != file.sha256:
                raise wrong_file(file, path) from error
        raise


@lru_cache(maxsize=len(MEDIAPIPE))
def _read(path: Path, _modified_ns: int) -> Graph:
    # The losses differentiate through these weights, which inference tensors would not allow.
    with torch.inference_mode(False):
        return read_tflite(path.read_bytes())
