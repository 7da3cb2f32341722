"""Weight files: where they live, and their download on first use."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pooch

from .errors import NetworkFileError

if TYPE_CHECKING:
    from torch import nn

CHUNK_BYTES = 1 << 18


@dataclass(frozen=True)
class WeightFile:
    name: str
    url: str
    sha256: str


@dataclass(frozen=True)
class Models:
    """The folder of weight files.

    Attributes:
        progress: is told a download's bytes done and bytes in all.
        load: moves a network to a faster device, and leaves that many bytes free there for its
            work. Without it, networks run on the CPU.
    """

    folder: Path
    progress: Callable[[int, int], None] | None = field(default=None, compare=False)
    load: Callable[[nn.Module, int], None] | None = field(default=None, compare=False)

    def path(self, file: WeightFile) -> Path:
        """The file's place on disk. One that is already there is used as it is."""
        path = self.folder / file.name
        if path.is_file():
            return path
        meter = _Meter(self.progress) if self.progress else False
        downloader = pooch.HTTPDownloader(progressbar=meter, chunk_size=CHUNK_BYTES)
        try:
            # pooch gives the file its name only once it is whole and its hash is right.
            pooch.retrieve(
                file.url, f"sha256:{file.sha256}", file.name, self.folder, downloader=downloader
            )
        except (OSError, ValueError) as error:
            raise NetworkFileError(
                f"Could not download {file.name}. Get it from {file.url} and put it in "
                f"{self.folder} under that name. The cause: {error}"
            ) from error
        # It began as a temporary file, which only its owner may read.
        path.chmod(self.folder.stat().st_mode & 0o666)
        return path


def default_models() -> Models:
    """The folder that DIFFBODY_MODELS names, or else one in the user's cache."""
    return Models(Path(os.environ.get("DIFFBODY_MODELS") or pooch.os_cache("diffbody")))


@dataclass
class _Meter:
    """The part of tqdm's interface that pooch drives."""

    report: Callable[[int, int], None]
    total: int = 0
    done: int = 0

    def update(self, count: int) -> None:
        self.done += count
        self.report(min(self.done, self.total), self.total)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        pass
