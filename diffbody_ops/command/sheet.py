"""The proof sheet: one page of a run's results, with the doubtful ones first."""

from __future__ import annotations

import base64
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import quote

import jinja2

from ..core.errors import DiffBodyError
from ..editing.report import group_report
from ..rendering.render import Render
from ..texture.avatar import Avatar
from .messages import with_flags
from .reading import read_picture
from .writing import thumbnail

THUMBNAIL_PX = 480
# Past these, a result is listed as one to check. Tighter lists more of the good ones too.
LEAST_IOU = 0.5  # of the bare body and the outline; a wide skirt alone can give 0.57
MOST_INVENTED = 0.1  # as a share of the person's area
WEIGHT_SHARES = (0.7, 1.6)


@dataclass(frozen=True)
class Proof:
    """What only the run that made a result knows of it."""

    after: dict[str, float]
    doubts: tuple[str, ...]


@dataclass(frozen=True)
class Card:
    path: Path
    title: str
    notes: tuple[str, ...]
    fault: str
    proof: Proof | None

    @property
    def doubts(self) -> list[str]:
        lines = (self.fault, *self.notes, *(self.proof.doubts if self.proof else ()))
        return [with_flags(line) for line in lines if line]


@dataclass(frozen=True)
class Row:
    photo: Path
    cards: list[Card]


def proof_of(avatars: Sequence[Avatar], result: Render) -> Proof:
    figures, doubts = group_report(avatars), []
    if figures["silhouette_iou"] < LEAST_IOU:
        doubts.append("The body fits the person's outline loosely, so the figures are rough.")
    person = result.person_mask
    invented = float((result.refine_mask * person).sum() / person.sum().clamp_min(1))
    if invented > MOST_INVENTED:
        doubts.append(f"{invented:.0%} of the person is invented.")
    share = figures["after"]["weight_kg"] / figures["before"]["weight_kg"]
    if not WEIGHT_SHARES[0] <= share <= WEIGHT_SHARES[1]:
        doubts.append(f"The weight changes by {share - 1:+.0%}, which stretches the clothes far.")
    return Proof(figures["after"], tuple(doubts))


def page(rows: Sequence[Row], notes: Sequence[str]) -> str:
    """It holds its own small pictures, and links to the results beside it."""
    cards = [card for row in rows for card in row.cards]
    doubtful = [card for card in cards if card.doubts]
    doubtful.sort(key=lambda card: (not card.fault, -len(card.doubts)))
    template = Path(__file__).with_name("sheet.html").read_text("utf-8")
    html = jinja2.Template(template, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        rows=rows,
        cards=cards,
        doubtful=doubtful,
        notes=list(map(with_flags, notes)),
        small=cache(_data_url),
        link=lambda path: "./" + quote(os.fsencode(path.name)),
    )
    return html.encode(errors="replace").decode()  # a file's name need not be valid text


def _data_url(path: Path) -> str:
    try:
        small = thumbnail(read_picture(path), THUMBNAIL_PX)
    except DiffBodyError:
        return ""
    return "data:image/webp;base64," + base64.b64encode(small).decode()
