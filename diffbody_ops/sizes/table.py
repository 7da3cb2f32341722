"""Finds the table in a size chart's text, whichever way it lies."""

from __future__ import annotations

import csv
import io
from dataclasses import dataclass
from itertools import zip_longest

from ..core.errors import DiffBodyError
from .quantities import is_unit, read_amount, read_heading

Row = list[str]

_DELIMITERS = "\t;,"


@dataclass(frozen=True)
class Table:
    """One row for each size. A row may be shorter or longer than the header."""

    title: str
    header: Row
    rows: list[Row]

    @property
    def measures(self) -> int:
        return sum(read_heading(cell) is not None for cell in self.header)


def find_table(text: str) -> Table:
    """With the delimiter that gives the most measurements, and then the most columns."""
    found = [table for mark in _DELIMITERS if (table := _table(_rows(text, mark)))]
    if not found:
        raise DiffBodyError(
            "The size chart has no column or row of numbers that is headed chest, bust, waist or "
            "hips. Head them so, in English, and save the chart as CSV."
        )
    return max(found, key=lambda table: (table.measures, len(table.header)))


def _rows(text: str, delimiter: str) -> list[Row]:
    """Without the empty rows, and without the empty cells at a row's end."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [[" ".join(cell.split()) for cell in row] for row in reader]
    except csv.Error as error:
        raise DiffBodyError(f"The size chart is no CSV text ({error}). Export it again.") from error
    return [row[: max(i for i, cell in enumerate(row) if cell) + 1] for row in rows if any(row)]


def _table(rows: list[Row]) -> Table | None:
    for index, row in enumerate(rows):
        for column in (column for column, cell in enumerate(row) if read_heading(cell)):
            if _starts_with_amount(row[column + 1 :]):
                return _turned(rows, index, column)
            if _starts_with_amount([cell_of(below, column) for below in rows[index + 1 :]]):
                return Table(_joined(rows[:index]), row, rows[index + 1 :])
    return None


def _turned(rows: list[Row], first: int, column: int) -> Table:
    """Of a chart with its sizes across the top, whose `first` measurement is headed in `column`."""
    top = next((i for i in range(first) if len(rows[i]) >= len(rows[first])), first)
    header, *sizes = map(list, zip_longest(*(row[column:] for row in rows[top:]), fillvalue=""))
    return Table(_joined(rows[:top]), header, sizes)


def _starts_with_amount(cells: list[str]) -> bool:
    """A first cell that is mistyped is left for the reader to name."""
    filled = [cell for cell in cells if cell and not is_unit(cell)]
    return any(map(read_amount, filled[:2])) and not read_heading(filled[0])


def _joined(rows: list[Row]) -> str:
    return " ".join(cell for row in rows for cell in row)


def cell_of(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""
