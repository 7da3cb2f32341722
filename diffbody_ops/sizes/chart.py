"""A size chart's text, as named sizes in centimetres and kilograms."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import fmean

from ..core.errors import DiffBodyError
from ..core.limits import MAX_CHART_BYTES, check_batch
from .quantities import (
    CM,
    FACTORS,
    INCH,
    KG,
    METRE,
    POUND,
    Amount,
    Heading,
    is_unit,
    read_amount,
    read_heading,
    units_named,
)
from .table import Row, Table, cell_of, find_table

GIRTHS = ("chest_cm", "waist_cm", "hips_cm")
# What adults measure. It tells a chart's unit where none is stated, and finds slips of the pen.
_ADULT = {
    "chest_cm": (65, 190),
    "waist_cm": (48, 190),
    "hips_cm": (68, 200),
    "height_cm": (130, 220),
    "leg_length_cm": (52, 110),
    "weight_kg": (30, 250),
}
_BLANK = re.compile(r"[-\u2013\u2014]*|n/?a", re.IGNORECASE)
# What some file system, or ComfyUI's Save Image, takes for more than a letter of a name.
_NOT_IN_NAMES = re.compile(r'[<>:"/\\|?*%\x00-\x1f]')


@dataclass(frozen=True)
class Size:
    name: str
    targets: Mapping[str, float]
    """By the fields of `ShapeEdit`."""

    @property
    def label(self) -> str:
        """The name, as part of a file's name."""
        return _NOT_IN_NAMES.sub("-", self.name)


@dataclass(frozen=True)
class Chart:
    sizes: list[Size]
    notes: list[str]
    """What was left out or assumed."""


def read_chart(text: str) -> Chart:
    if len(text) > MAX_CHART_BYTES:
        raise DiffBodyError(
            f"The size chart is over the limit of {MAX_CHART_BYTES // 10**6} MB. Export its one "
            "table as CSV."
        )
    table = find_table(text.removeprefix("\ufeff"))
    headings = _headings(table)
    name_column = _name_column(table, headings)
    rows = [row for row in table.rows if re.search(r"\d", "".join(_cells(row, headings)))]
    check_batch(len(rows), "The size chart")
    names = [cell_of(row, name_column) for row in rows]
    _check_rows(table.header, rows, names)

    notes = _left_out(table, headings, name_column, rows)
    targets: list[dict[str, float]] = [{} for _ in rows]
    units = units_named(table.title + " " + table.header[name_column])
    for measure in _ADULT:
        columns = []
        for column in _columns_of(measure, table.header, headings):
            amounts = [_amount(table.header[column], *cell) for cell in _under(column, names, rows)]
            unit = headings[column].unit or _likely_unit(measure, amounts, units)
            if measure in GIRTHS:
                notes += _assumed(unit, headings[column], amounts, units)
            # A chart in inches has its weights in pounds.
            units |= {POUND} if unit == INCH and KG not in units else set()
            columns.append([each and each.value * FACTORS[each.unit or unit] for each in amounts])
        for name, own, *ends in zip(names, targets, *columns, strict=True):
            if known := [end for end in ends if end is not None]:
                own[measure] = _checked(name, measure, round(fmean(known), 2))
    sizes = [Size(name, own) for name, own in zip(names, targets, strict=True)]
    for size in sizes:
        if size.targets.keys().isdisjoint(GIRTHS):
            raise DiffBodyError(f'Size "{size.name}" has no chest, waist or hips. Give it one.')
    return Chart(sizes, list(dict.fromkeys(notes)))


def _headings(table: Table) -> dict[int, Heading]:
    """By column. A unit may stand in a row of its own, under the header."""
    headings = {}
    for column, cell in enumerate(table.header):
        if heading := read_heading(cell):
            below = cell_of(table.rows[0], column)
            fuller = read_heading(f"{cell} {below}") if is_unit(below) else None
            headings[column] = replace(heading, unit=(fuller or heading).unit)
    return headings


def _name_column(table: Table, headings: Mapping[int, Heading]) -> int:
    """The one that is headed Size, or else the first that holds no measurement."""
    others = [
        column
        for column in range(len(table.header))
        if column not in headings and any(cell_of(row, column) for row in table.rows)
    ]
    if not others:
        raise DiffBodyError("The size chart does not name its sizes. Add a column headed Size.")
    return next((i for i in others if table.header[i].casefold() == "size"), others[0])


def _cells(row: Row, headings: Mapping[int, Heading]) -> list[str]:
    return [cell_of(row, column) for column in headings]


def _under(column: int, names: list[str], rows: list[Row]) -> list[tuple[str, str]]:
    return [(name, cell_of(row, column)) for name, row in zip(names, rows, strict=True)]


def _check_rows(header: Row, rows: list[Row], names: list[str]) -> None:
    for name, row in zip(names, rows, strict=True):
        if not name:
            raise DiffBodyError(f'The size with "{", ".join(filter(None, row))}" has no name.')
        if any(map(read_amount, row[len(header) :])):
            raise DiffBodyError(
                f'Size "{name}" has more numbers than the chart has headings. If it has decimal '
                "commas, part its cells with semicolons."
            )
    ((commonest, count),) = Counter(names).most_common(1)
    if count > 1:
        raise DiffBodyError(
            f'The size chart has the size "{commonest}" {count} times. Give one table, with each '
            "size once."
        )


def _left_out(
    table: Table, headings: Mapping[int, Heading], name_column: int, sizes: list[Row]
) -> list[str]:
    unused = [cell for i, cell in enumerate(table.header) if i not in {*headings, name_column}]
    unused += [
        cell_of(row, name_column)
        for row in table.rows
        if row not in sizes and not any(map(is_unit, _cells(row, headings)))
    ]
    listed = ", ".join(f'"{text}"' for text in unused if text)
    return [f"Not used from the size chart: {listed}."] if listed else []


def _columns_of(measure: str, header: Row, headings: Mapping[int, Heading]) -> list[int]:
    """One column, or the two ends of a range. Of several units, the metric one is taken."""
    columns = [column for column, heading in headings.items() if heading.measure == measure]
    columns = [i for i in columns if headings[i].unit not in (INCH, POUND)] or columns
    if len(columns) > 1 and [headings[column].is_end for column in columns] != [True, True]:
        raise DiffBodyError(
            f'The size chart has both "{header[columns[0]]}" and "{header[columns[1]]}". Keep one.'
        )
    return columns


def _amount(heading: str, name: str, cell: str) -> Amount | None:
    amount = read_amount(cell)
    if amount is None and not _BLANK.fullmatch(cell):
        raise DiffBodyError(
            f'Size "{name}" has "{cell}" for "{heading}". Give a number, or a range such as 86-90.'
        )
    return amount


def _likely_unit(measure: str, amounts: list[Amount | None], named: set[str]) -> str:
    """The one that the title names, or else the one in which most of the numbers are an adult's."""
    if measure == "weight_kg":
        return POUND if POUND in named and KG not in named else KG
    if measure in GIRTHS and len(stated := named - {KG, POUND}) == 1:
        return stated.pop()
    low, high = _ADULT[measure]
    values = [amount.value for amount in amounts if amount and not amount.unit]
    return max((CM, INCH, METRE), key=lambda u: sum(low <= v * FACTORS[u] <= high for v in values))


def _assumed(
    unit: str, heading: Heading, amounts: list[Amount | None], named: set[str]
) -> list[str]:
    stated = heading.unit or unit in named or all(each.unit for each in amounts if each)
    return [] if stated or unit != INCH else ["The size chart's girths are taken to be in inches."]


def _checked(name: str, measure: str, value: float) -> float:
    low, high = _ADULT[measure]
    if not low <= value <= high:
        what, _, unit = measure.replace("leg_length", "inseam").rpartition("_")
        raise DiffBodyError(
            f'Size "{name}" has {value:g} {unit} for the {what}, and adults have {low} to {high}. '
            "Check the number and its unit. A girth goes all round the body, and not across a "
            "flat garment."
        )
    return value
