"""The host's progress bar, its Cancel button, and notes shown on the running node."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import Any

import comfy.model_management
import comfy.utils
from comfy_execution.utils import get_executing_context
from server import PromptServer


class Progress:
    """A progress bar that also obeys Cancel. Call it once for each step."""

    def __init__(self, steps: int) -> None:
        self._bar = comfy.utils.ProgressBar(steps)

    def __call__(self, preview: Any = None) -> None:
        """`preview` is the host's ("JPEG", PIL image, longest side)."""
        check_cancel()
        self._bar.update_absolute(self._bar.current + 1, preview=preview)


def check_cancel() -> None:
    # The bar checks too, but it skips most updates of quick steps.
    comfy.model_management.throw_exception_if_processing_interrupted()


def show(text: str) -> None:
    """Put text on the running node."""
    PromptServer.instance.send_progress_text(text, get_executing_context().node_id)


def notice(text: str) -> dict[str, list[str]]:
    """Tell the user, on the node and in the log. Pass the result as `ui=` to reach API users."""
    logging.warning("DiffBody: %s", text)
    show(text)
    return {"text": [text]}


def notice_all(lines: Iterable[str]) -> dict[str, list[str]]:
    """Each line once. With none, this `ui=` takes an earlier run's notice off the node."""
    text = "\n".join(dict.fromkeys(lines))
    return notice(text) if text else {"text": []}
