"""Brings tests/remembered.py into a host that pytest has started. It has no nodes."""

import gc
import os
import runpy
from functools import cache
from pathlib import Path

from server import PromptServer

import nodes

_REMEMBERED = runpy.run_path(str(Path(__file__).resolve().parents[2] / "remembered.py"))


@cache
def _begin():
    package = nodes.NODE_CLASS_MAPPINGS["DiffBodyPrompt"].__module__.removesuffix(".nodes.train")
    _REMEMBERED["remember_networks"](f"{package}.diffbody_ops")
    gc.freeze()  # the host collects every ten seconds, and would walk all that it has imported


def _on_prompt(prompt):
    _begin()  # only now are all packs loaded
    return prompt


if _REMEMBERED["FOLDER"] in os.environ:
    PromptServer.instance.add_on_prompt_handler(_on_prompt)
NODE_CLASS_MAPPINGS = {}
