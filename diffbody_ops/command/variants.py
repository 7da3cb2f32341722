"""The edits that each photo of a run gets: each pose, crossed with each size and each value."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .. import options
from ..core.limits import check_batch
from ..sizes.chart import Size


@dataclass(frozen=True)
class Variant:
    label: str
    """What is added to the photo's name."""
    pose: str | None
    size: Size | None
    values: options.Values


def crossed(
    flags: options.Values, poses: Sequence[str | None], sizes: Sequence[Size | None]
) -> Iterator[Variant]:
    """In `flags`, an option that takes a range is a list."""
    ranged = [option for option in options.EDIT if option.label]
    ranges = [flags[option.name] for option in ranged]
    check_batch(math.prod(map(len, (poses, sizes, *ranges))), "The list of edits for each photo")
    single = {option.name: flags[option.name] for option in options.EDIT}
    for pose, size, *chosen in itertools.product(poses, sizes, *ranges):
        pairs = list(zip(ranged, chosen, strict=True))
        parts = [pose, size and size.label]
        parts += [o.label.format(value) for o, value in pairs if len(flags[o.name]) > 1]
        label = "".join(f"__{part}" for part in parts if part)
        yield Variant(label, pose, size, single | {option.name: value for option, value in pairs})
