"""The files of `--pose-from`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path

from ..body.facts import Facts
from ..clips import Clip
from ..core.errors import DiffBodyError
from ..core.limits import MAX_JSON_BYTES
from ..core.weights import Models
from ..fitting.fit import Evidence, FitSettings
from ..options import USUAL_FPS
from ..perception.pose_files import as_poses, read_json
from ..perception.skeleton_picture import is_skeleton_picture, read_skeleton_picture
from ..steps import TakenPose, fit_photo
from .reading import read_bytes, read_picture
from .video import CONTAINERS, frame_rate, read_frames

Size = tuple[int, int]
_ANY_SIZE = (1024, 1024)


class PoseJson:
    """A JSON file of poses. One that states no canvas is in the pixels of the edited photo."""

    def __init__(self, path: Path) -> None:
        data = read_bytes(path, MAX_JSON_BYTES)
        self.frames = lru_cache(maxsize=1)(partial(read_json, data))
        self.poses = lru_cache(maxsize=1)(lambda size: as_poses(self.frames(size), size))
        self.count = len(self.frames(_ANY_SIZE))


class PoseFiles:
    """Named poses. A picture is read and fitted when it is first needed, and only once."""

    def __init__(self, models: Models, settings: FitSettings) -> None:
        self._models = models
        # The true height and weight are those of the edited person, not of the pose's.
        self._settings = replace(settings, facts=Facts())
        self.names: list[str] = []
        self._sources: dict[str, Callable[[Size], TakenPose]] = {}
        self.clips: dict[str, Callable[[Size, float], Clip]] = {}
        """Each takes the photo's size and `fps`."""

    def add(self, path: Path, takes_clips: bool) -> None:
        """JSON with several frames is a clip, or else gives a pose for each, numbered from 1."""
        if path.is_dir():
            raise DiffBodyError("This is a folder. Name the pose files in it.")
        if path.suffix.lower() in CONTAINERS:
            if not takes_clips:
                raise DiffBodyError("A video gives a clip. End -o in .mp4, .webp or .glb.")
            self._add_clip(path, partial(self._of_video, path, frame_rate(path)))
            return
        if path.suffix.lower() == ".json":
            file = PoseJson(path)
            if takes_clips and file.count > 1:
                self._add_clip(path, partial(self._of_json, file))
                return
            sources = [partial(self._from_json, file, frame) for frame in range(file.count)]
        else:
            sources = [partial(self._from_picture, cache(partial(self._read, path)))]
        for number, source in enumerate(sources, 1):
            suffix = f"_{number:0{len(str(len(sources)))}}" if len(sources) > 1 else ""
            self.names.append(path.stem + suffix)
            self._sources[path.stem + suffix] = source

    def source(self, name: str, photo_size: Size) -> TakenPose:
        return self._sources[name](photo_size)

    def _add_clip(self, path: Path, read: Callable[[Size, float], Clip]) -> None:
        self.names.append(path.stem)
        self.clips[path.stem] = read

    def _of_json(self, file: PoseJson, size: Size, fps: float) -> Clip:
        return Clip.of_keypoints(file.poses(size), fps or USUAL_FPS, self._settings.person)

    def _of_video(self, path: Path, own: float | None, _: Size, fps: float) -> Clip:
        number, fps = self._settings.person, fps or own or USUAL_FPS
        return Clip.of_pictures(read_frames(path), fps, number, self._models)

    def _from_json(self, file: PoseJson, frame: int, size: Size) -> TakenPose:
        return TakenPose.among(file.poses(size)[frame], self._settings.person)

    @staticmethod
    def _from_picture(read: Callable[[], TakenPose | str], _: Size) -> TakenPose:
        pose = read()
        if isinstance(pose, str):
            raise DiffBodyError(pose)
        return pose

    def _read(self, path: Path) -> TakenPose | str:
        """The pose, or why there is none: a failure is remembered too."""
        try:
            picture = read_picture(path)
            if is_skeleton_picture(picture.image):
                return TakenPose.among(read_skeleton_picture(picture.image), self._settings.person)
            body = fit_photo(picture.image, None, self._models, self._settings, Evidence())
            # No pixel comes from a pose's photo, and keeping them all would fill the memory.
            return TakenPose.of_body(replace(body, photo=body.photo[:0].clone()))
        except DiffBodyError as error:
            return f"The pose {path}: {error}"
