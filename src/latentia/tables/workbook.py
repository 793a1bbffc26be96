"""Excel and OpenDocument sheets."""

import zipfile
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from latentia.core.errors import InputError
from latentia.tables.arrays import from_strings, plain_value
from latentia.tables.grid import Grid, check_size, check_width, count_index, split_head
from latentia.tables.header import first_rows

_COVER_ROWS = 5  # A sheet of one column that is no longer is a cover, if a table follows.
Span = tuple[tuple[int, int], tuple[int, int]]


def read_workbook(stream: BinaryIO, name: str, title: str | None, header_rows: range | None) -> Grid:
    if zipfile.is_zipfile(stream):
        check_size(sum(member.file_size for member in zipfile.ZipFile(stream).infolist()), name)
    stream.seek(0)
    try:
        sheet, merged, notes = _open_sheet(CalamineWorkbook.from_filelike(stream), name, title)
        check_width(sheet.width, name)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise InputError(f"Cannot read {name} as a workbook: {error}") from None
    # An error cell's value is its text, such as #DIV/0!.
    values = np.array([[plain_value(getattr(cell, "value", cell)) for cell in row] for row in rows], object)
    margin = sheet.start[1] if sheet.start else 0
    head = first_rows([_as_text(value) for value in row[margin:]] for row in values)
    header, header_notes = split_head(head, range(1, len(values) + 1), name, "row", header_rows)
    for (top, left), (bottom, right) in merged:
        # A cell merged across a row that has no other is a remark.
        is_remark = top < len(values) and left < right and sum(cell is not None for cell in values[top]) == 1
        if header.start <= top < len(values) and left < values.shape[1] and not is_remark:
            values[top : bottom + 1, left : right + 1] = values[top, left]
    values = values[header.start :, margin:]
    cells = [from_strings([_as_text(value) for value in column]) for column in values.T]
    return Grid(
        pa.table(cells, names=header.names),
        np.arange(len(values)) + header.start + 1,
        notes + header_notes,
        sheet_values=values,
        n_index=count_index(header),
    )


def _open_sheet(
    book: CalamineWorkbook, name: str, title: str | None
) -> tuple[CalamineSheet, list[Span], list[str]]:
    """The sheet, its merged cells, and a note if it is one of several."""
    titles = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    if title is not None and title not in book.sheet_names:
        raise InputError(f"{name} has no sheet {title!r}. Its sheets are {', '.join(book.sheet_names)}")
    covers = []
    for own in titles if title is None else [title]:
        try:
            sheet = book.get_sheet_by_name(own, load_merged_cells=True)
            merged = sheet.merged_cell_ranges
        except MergedCellsNotSupported:  # OpenDocument.
            sheet, merged = book.get_sheet_by_name(own, load_merged_cells=False), []
        note = f"Read the sheet {own!r}, of {', '.join(titles)}. --sheet picks another."
        opened = sheet, merged, [note] if title is None and len(titles) > 1 else []
        if sheet.height > (1 if sheet.width > 1 else _COVER_ROWS):
            return opened
        if sheet.height:
            covers.append(opened)
    if not covers:
        raise InputError(f"{name} is empty")
    return covers[0]


def _as_text(value: object) -> str:
    """A sheet mixes numbers with numbers typed as text, so all are read as if from a CSV file."""
    return "" if value is None else str(value)
