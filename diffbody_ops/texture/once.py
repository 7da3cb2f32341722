"""Remembers what is derived from a texture or an avatar, for as long as that lives."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

Source = TypeVar("Source")
Derived = TypeVar("Derived")


def once(derive: Callable[[Source], Derived]) -> Callable[[Source], Derived]:
    """The result is shared, so nobody writes to it. It must not refer to its source."""
    known: WeakKeyDictionary[Source, Derived] = WeakKeyDictionary()

    @wraps(derive)
    def remembered(source: Source) -> Derived:
        if source not in known:
            known[source] = derive(source)
        return known[source]

    return remembered
