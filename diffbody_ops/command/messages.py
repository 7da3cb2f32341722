"""What the command prints."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import TextIO

from tqdm import tqdm


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def with_flags(text: str) -> str:
    """A message, with each setting that it names in backticks as its flag."""
    return re.sub(r"`(\w+)`", lambda named: flag(named[1]), text)


def say(text: str, about: str = "") -> None:
    _write(f"{about}: " * bool(about) + with_flags(text), sys.stderr)


def show_path(path: Path) -> None:
    _write(str(path), sys.stdout)


def _write(text: str, stream: TextIO) -> None:
    # A file's name may hold letters that the terminal or the pipe has not.
    tqdm.write(text.encode(stream.encoding, "replace").decode(stream.encoding), file=stream)
