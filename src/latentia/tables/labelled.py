"""Stata and SPSS files, whose codes have labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import BinaryIO

import pyarrow as pa

from latentia.core.errors import InputError, import_extra
from latentia.tables.arrays import from_values, plain_value
from latentia.tables.grid import Grid
from latentia.tables.missing import Codes, without_codes

_PERIODS_A_YEAR = {"%tw": 52, "%tm": 12, "%tq": 4, "%th": 2}  # Stata counts them from 1960.


def read_labelled(stream: BinaryIO, name: str, is_spss: bool, encoding: str | None) -> Grid:
    """What the file declares missing is blank to a model, and comes back as it was in the output."""
    pyreadstat = import_extra("pyreadstat", "stats")
    read = pyreadstat.read_sav if is_spss else pyreadstat.read_dta
    cells, original = {}, {}
    try:
        values, about = read(stream, output_format="dict", encoding=encoding)
        stream.seek(0)
        as_held, _ = read(stream, output_format="dict", encoding=encoding, user_missing=True)
        for column in about.column_names:
            codes, held = ([plain_value(value) for value in own[column]] for own in (values, as_held))
            display = (about.original_variable_types[column] or "").replace("-", "")[:3]
            if n_periods := _PERIODS_A_YEAR.get(display):
                codes = held = [None if code is None else _first_day(int(code), n_periods) for code in codes]
            cells[column], original[column] = from_values(codes), from_values(held)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise InputError(
            f"Cannot read {name} as {'an SPSS' if is_spss else 'a Stata'} file: {error}"
        ) from None
    grid = Grid.stored(pa.table(cells), name)
    return replace(grid, original=pa.table(original), labels=about.variable_value_labels)


def apply_labels(grid: Grid, names: Sequence[str], blank: Codes, wanted: Collection[str] | None) -> None:
    """Put labels for codes: in the `wanted` columns, or else in those where every code has one."""
    for place, (own, name) in enumerate(zip(grid.cells.column_names, names, strict=True)):
        if grid.original is None or not (labels := grid.labels.get(own)):
            continue
        codes = without_codes(grid.cells[place], blank.of(name)).to_pylist()
        seen = sorted(set(codes) - {None})
        known = [code for code in seen if code in labels]
        if (known and known == seen) if wanted is None else name in wanted:
            held = grid.original[place].to_pylist()
            grid.cells = grid.cells.set_column(place, own, _labels_of(codes, labels))
            grid.original = grid.original.set_column(place, own, _labels_of(held, labels))
        elif known and wanted is None:
            example = f"{known[-1]} is {labels[known[-1]]!r}"
            grid.notes.append(f"Kept the codes of column {name!r}, since only some have labels: {example}.")


def _first_day(count: int, n_periods: int) -> date:
    years, period = divmod(count, n_periods)
    if n_periods == _PERIODS_A_YEAR["%tw"]:
        return date(1960 + years, 1, 1) + timedelta(weeks=period)
    return date(1960 + years, 1 + period * 12 // n_periods, 1)


def _labels_of(codes: list, labels: Mapping[object, str]) -> pa.Array:
    """Ordered as their codes are. Stata's letters for missing values come last."""
    in_order = sorted(set(codes) - {None}, key=lambda code: (isinstance(code, str), code))
    words = {code: labels.get(code, str(plain_value(code))) for code in in_order}
    places = {word: place for place, word in enumerate(dict.fromkeys(words.values()))}
    indices = pa.array([None if code is None else places[words[code]] for code in codes], pa.int32())
    return pa.DictionaryArray.from_arrays(indices, pa.array(list(places), pa.string()), ordered=True)
