"""What the cells of a size chart say: a measurement's name, or an amount and its unit."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from statistics import fmean

# By the words of a heading: the field of `ShapeEdit` that it sets.
MEASURES = {
    "chest": "chest_cm",
    "bust": "chest_cm",
    "waist": "waist_cm",
    "hip": "hips_cm",
    "hips": "hips_cm",
    "seat": "hips_cm",
    "height": "height_cm",
    "inseam": "leg_length_cm",
    "inside": "leg_length_cm",
    "weight": "weight_kg",
}
_ENDS = {"min", "max", "minimum", "maximum", "from", "to"}
# Any other word, as in "chest width" or "high hip", makes it another measurement.
_FILLERS = {
    *("body", "girth", "circumference", "measurement", "size", "around", "fit", "fits", "or"),
    *("natural", "full", "low", "leg", "length", "in"),
}
# Centimetres or kilograms in each unit.
CM, INCH, METRE, KG, POUND = "centimetres", "inches", "metres", "kilograms", "pounds"
FACTORS = {CM: 1.0, INCH: 2.54, METRE: 100.0, "millimetres": 0.1, KG: 1.0, POUND: 0.45359237}
_UNITS = {
    CM: r"cms?|centimet(?:er|re)s?",
    "millimetres": r"mm|millimet(?:er|re)s?",
    METRE: r"m|met(?:er|re)s?",
    INCH: r'"|ins?|inch(?:es)?',
    KG: r"kgs?|kilo(?:gram)?s?",
    POUND: r"lbs?|pounds?",
}
_NUMBER = r"\d{1,4}(?:[.,]\d+)?"
_AMOUNT = re.compile(
    rf"(?:(?P<feet>\d) ?(?:'|ft|feet) ?)?(?P<whole>{_NUMBER})?"
    r'(?: (?P<over>[1-7])/(?P<under>[2348]))? ?\+? ?(?P<unit>[a-z]+|")?\.?'
)
# Word processors' quotes, dashes and the slash of a fraction such as one half.
_PLAIN = str.maketrans("\u2019\u2032\u201c\u201d\u2010\u2013\u2014\u2212~\u2044", "''\"\"-----/")


@dataclass(frozen=True)
class Heading:
    measure: str
    unit: str | None
    is_end: bool
    """Whether it heads one end of a range, as "Chest min" does."""


@dataclass(frozen=True)
class Amount:
    value: float
    unit: str | None


def read_heading(cell: str) -> Heading | None:
    words = _words(cell)
    measures = {MEASURES[word] for word in words if word in MEASURES}
    others = [word for word in words if word not in {*MEASURES, *_ENDS, *_FILLERS}]
    if len(measures) != 1 or not all(map(_unit, others)):
        return None
    # "in" is a unit only if no other follows it.
    unit = _unit(others[0]) if others else INCH if words[-1] == "in" else None
    return Heading(measures.pop(), unit, not _ENDS.isdisjoint(words) and "fit" not in words)


def units_named(text: str) -> set[str]:
    """In running text, where "in" and "M" are mostly no units."""
    words = (word for word in _words(text) if word not in ("in", "m", '"'))
    return {unit for word in words if (unit := _unit(word))}


def is_unit(cell: str) -> bool:
    return bool(words := _words(cell)) and all(map(_unit, words))


def read_amount(cell: str) -> Amount | None:
    """A range gives its midpoint. Of one amount in two units, the first is taken."""
    first = re.split(r' ?\(|(?<=[a-z"]) ?/| / ', _plain(cell))[0]
    ends = [_one_amount(end.strip()) for end in re.split(r"-| to ", first)]
    amounts = [end for end in ends if end is not None]
    units = {amount.unit for amount in amounts} - {None}
    if len(amounts) != len(ends) or len(ends) > 2 or len(units) > 1:
        return None
    return Amount(fmean(amount.value for amount in amounts), units.pop() if units else None)


def _one_amount(text: str) -> Amount | None:
    found = _AMOUNT.fullmatch(text)
    if not found or not (found["feet"] or found["whole"]):
        return None
    value = float((found["whole"] or "0").replace(",", "."))
    value += int(found["over"] or 0) / int(found["under"] or 1)
    if found["feet"]:
        return Amount(12 * int(found["feet"]) + value, INCH)
    unit = _unit(found["unit"] or "")
    return None if found["unit"] and not unit else Amount(value, unit)


def _unit(word: str) -> str | None:
    return next((unit for unit, spelt in _UNITS.items() if re.fullmatch(spelt, word)), None)


def _words(text: str) -> list[str]:
    return re.findall(r'[^\W_]+|"', _plain(text))


def _plain(text: str) -> str:
    apart = re.sub("(?=[\u00bc-\u00be\u215b-\u215e])", " ", text)  # a fraction, from its number
    plain = unicodedata.normalize("NFKC", apart).translate(_PLAIN).replace("''", '"')
    return " ".join(plain.casefold().split())
