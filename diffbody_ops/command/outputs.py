"""Where each result goes. All of it is checked before any work starts."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from ..core.errors import DiffBodyError
from .writing import FORMATS

# Such as .heic or .mp4, but not the end of a folder named v1.5 or shoot.v2.
_FILE_TYPE = re.compile(r"\.[a-z]{2,4}\d?")


@dataclass(frozen=True)
class Output:
    """The files of one result."""

    picture: Path
    mask: Path | None
    report: Path | None
    overlay: Path | None
    items: Path | None
    person: Path | None

    @property
    def files(self) -> list[Path]:
        return [path for path in vars(self).values() if path]

    def due(self, skip_existing: bool) -> list[Path]:
        """The files that are still to be written."""
        return [path for path in self.files if not (skip_existing and os.path.lexists(path))]


@dataclass(frozen=True)
class Naming:
    out: str
    """As it was typed, since a slash at its end asks for a folder."""
    format: str | None = None
    masks: bool = False
    report: bool = False
    overlay: bool = False
    items: bool = False
    sheet: bool = False


def kind_of(out: str, suffix: str | None) -> str:
    """The format of the results, from `-o` and `--format`."""
    is_folder = os.path.isdir(out) or out.endswith(("/", os.sep))  # noqa: PTH112 - see photos_at
    own = None if is_folder else FORMATS.get(Path(out).suffix[1:].lower())
    return own or FORMATS[suffix or "png"]


def plan_outputs(
    photos: Sequence[Path], labels: Sequence[str], naming: Naming, inputs: Iterable[Path]
) -> list[list[Output]]:
    """For each photo, one output for each label. A label is added to the photo's own name."""
    out = Path(naming.out)
    single = _names_a_file(naming, len(photos) * len(labels))

    def output(photo: Path, label: str) -> Output:
        path = out if single else out / f"{photo.stem}{label}.{naming.format or 'png'}"
        return Output(
            path,
            path.with_suffix(".mask.png") if naming.masks else None,
            path.with_suffix(".json") if naming.report else None,
            path.with_suffix(".fit.png") if naming.overlay else None,
            path.with_suffix(".items.png") if naming.items else None,
            path.with_suffix(".person.png") if naming.masks else None,
        )

    plan = [[output(photo, label) for label in labels] for photo in photos]
    protected = {_identity(path): path for path in (*photos, *inputs)}
    makers: dict[Hashable, Path] = {}
    for photo, outputs in zip(photos, plan, strict=True):
        for path in (path for each in outputs for path in each.files):
            key = _identity(path)
            if key in protected:
                raise DiffBodyError(
                    f"Writing {path} would overwrite the input {protected[key]}. Choose another -o."
                )
            if key in makers:
                raise DiffBodyError(
                    f"Two results would both be written to {path}, from {makers[key]} and "
                    f"{photo}. Give each photo, pose and value once, under a name of its own."
                )
            makers[key] = photo
    return plan


def plan_sheet(naming: Naming, results: int, inputs: Iterable[Path]) -> Path | None:
    """The proof sheet lies beside the results."""
    if not naming.sheet:
        return None
    out = Path(naming.out)
    path = out.with_suffix(".html") if _names_a_file(naming, results) else out / "sheet.html"
    if _identity(path) in map(_identity, inputs):
        raise DiffBodyError(f"Writing {path} would overwrite an input. Choose another -o.")
    return path


def check_absent(files: Iterable[Path]) -> None:
    if existing := list(filter(os.path.lexists, files)):
        more = f", like {len(existing) - 1} more of the results' names" * (len(existing) > 1)
        raise DiffBodyError(
            f"{existing[0]} already exists{more}. Choose another -o, or give --overwrite to "
            "replace files, or --skip-existing to write only the missing ones."
        )


def _names_a_file(naming: Naming, results: int) -> bool:
    out = Path(naming.out)
    suffix = out.suffix.lower()
    if out.is_dir() or naming.out.endswith(("/", os.sep)):
        return False
    if not (
        suffix in Image.registered_extensions() or _FILE_TYPE.fullmatch(suffix) or out.exists()
    ):
        return False
    if results > 1:
        raise DiffBodyError(
            f"There are {results} results, but {out} is one file. Give -o a folder."
        )
    if suffix[1:] not in FORMATS:
        raise DiffBodyError(
            f"Cannot write {out}. End its name in {', '.join(FORMATS)}, or in / for a folder."
        )
    if naming.format and FORMATS[naming.format] != FORMATS[suffix[1:]]:
        raise DiffBodyError(f"{out} does not match --format {naming.format}. Leave the flag out.")
    return True


def _identity(path: Path) -> Hashable:
    """Equal for two paths that are one file on any of the common file systems.

    Hard links count as two, since a result takes over a name and writes into no old file.
    """
    real = Path(os.path.realpath(path))
    # One folder may be mounted in two places. Some drives give no file numbers.
    with suppress(OSError):
        if (folder := real.parent.stat()).st_ino:
            return folder.st_dev, folder.st_ino, _plain(real.name)
    return _plain(str(real))


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
