"""A clip's edit, from the values of `options`. The nodes and the command both call this."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from . import notices
from .core.errors import DiffBodyError
from .core.weights import Models
from .editing.clip import animated
from .editing.pose import PoseEdit
from .editing.posture import PostureEdit, with_posture
from .fitting.lift import fault_of
from .perception.following import followed, watched
from .perception.keypoints import Keypoints
from .steps import Request, TakenPose, on_shared_canvases
from .texture.avatar import Avatar


@dataclass(eq=False)
class Clip:
    """One reading of a clip. Its `notes` are complete once all frames have been taken."""

    fps: float
    number: int  # `pose_person`
    _frames: Iterable[Keypoints | None] = ()
    _who: str = ""
    _empty: list[int] = field(default_factory=list)

    @classmethod
    def of_keypoints(cls, frames: Iterable[Sequence[Keypoints]], fps: float, number: int) -> Clip:
        clip = cls(fps, number)
        clip._frames = followed(frames, clip._chosen)
        return clip

    @classmethod
    def of_pictures(cls, images: Iterable[Tensor], fps: float, number: int, models: Models) -> Clip:
        """Of a person, or of their skeleton."""
        clip = cls(fps, number)
        clip._frames = watched(images, models, clip._chosen)
        return clip

    @property
    def notes(self) -> list[str]:
        return notices.pose_taken(self._who) + notices.bridged(self._empty)

    def frames(self) -> Iterator[Keypoints | None]:
        for number, person in enumerate(self._frames, 1):
            self._empty += [number] * (person is None or bool(fault_of(person)))
            yield person

    def _chosen(self, people: Sequence[Keypoints]) -> Keypoints:
        taken = TakenPose.among(people, self.number)
        assert isinstance(taken.source, Keypoints)
        self._who = taken.who
        return taken.source


def animate(group: Sequence[Avatar], request: Request, clip: Clip) -> Iterator[Avatar]:
    """Frames come as they are solved, unless the canvas must first grow to hold them all."""
    if len(group) > 1:
        raise DiffBodyError("A clip is of one person, and several are chosen. Choose one.")
    shaped = replace(request, pose=PoseEdit(), posture=PostureEdit()).apply(group[0])
    frames = animated(shaped, clip.frames(), request.pose, clip.fps)
    frames = (with_posture(frame, request.posture) for frame in frames)
    if request.extend:
        groups = [[frame] for frame in frames]
        frames = (one for (one,) in on_shared_canvases(groups, [True] * len(groups)))
    return frames
