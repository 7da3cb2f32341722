"""The `diffbody` command."""

from __future__ import annotations

import gc
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from .command.messages import say
from .core.errors import DiffBodyError

SOME_FAILED, REFUSED, INTERRUPTED, TERMINATED = 1, 2, 130, 143


def main(words: Sequence[str] | None = None) -> int:
    previous = signal.signal(signal.SIGTERM, _terminate)
    try:
        return SOME_FAILED if _run(sys.argv[1:] if words is None else words) else 0
    except DiffBodyError as error:
        say(f"diffbody: {error}")
        return REFUSED
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, previous)


def _terminate(*_: object) -> NoReturn:
    """Leave by an exception, so that a half-written file is removed."""
    raise SystemExit(TERMINATED)


def _run(words: Sequence[str]) -> int:
    # Importing torch makes a great many objects that live for ever. Looking among them for garbage,
    # then and again at exit, would take a quarter of the time of a whole edit.
    gc.disable()
    try:
        from .command.arguments import parse

        arguments = parse(words)
        from .command.batch import Batch
    finally:
        gc.freeze()
        gc.enable()

    try:
        return Batch(arguments).run()
    except OSError as error:
        raise DiffBodyError(f"{error}. Check that name and its permissions.") from error


if __name__ == "__main__":
    sys.exit(main())
