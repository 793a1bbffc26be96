"""Stata and SPSS files, whose codes have labels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import BinaryIO

import pyarrow as pa

from latentia.core.errors import InputError, import_extra
from latentia.tables.arrays import from_values, plain_value
from latentia.tables.grid import Grid


def read_labelled(stream: BinaryIO, name: str, is_spss: bool, encoding: str | None) -> Grid:
    """What the file declares missing is blank to a model, and comes back as it was in the output."""
    pyreadstat = import_extra("pyreadstat", "stats")
    read = pyreadstat.read_sav if is_spss else pyreadstat.read_dta
    try:
        values, about = read(stream, output_format="dict", encoding=encoding)
        stream.seek(0)
        as_held, _ = read(stream, output_format="dict", encoding=encoding, user_missing=True)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise InputError(
            f"Cannot read {name} as {'an SPSS' if is_spss else 'a Stata'} file: {error}"
        ) from None
    cells, original, notes = {}, {}, []
    for column in about.column_names:
        codes, held = ([plain_value(value) for value in own[column]] for own in (values, as_held))
        labels = about.variable_value_labels.get(column, {})
        seen = sorted({code for code in codes if code is not None})
        labelled = [code for code in seen if code in labels]
        if labelled and labelled != seen:
            example = f"{labelled[-1]} is {labels[labelled[-1]]!r}"
            notes.append(f"Kept the codes of column {column!r}, since only some have labels: {example}.")
        if labelled and labelled == seen:
            cells[column], original[column] = _labels_of(codes, labels), _labels_of(held, labels)
        else:
            cells[column], original[column] = from_values(codes), from_values(held)
    return replace(Grid.stored(pa.table(cells), name), original=pa.table(original), notes=notes)


def _labels_of(codes: list, labels: Mapping[object, str]) -> pa.Array:
    """Ordered as their codes are. Stata's letters for missing values come last."""
    in_order = sorted(set(codes) - {None}, key=lambda code: (isinstance(code, str), code))
    words = {code: labels.get(code, str(code)) for code in in_order}
    places = {word: place for place, word in enumerate(dict.fromkeys(words.values()))}
    indices = pa.array([None if code is None else places[words[code]] for code in codes], pa.int32())
    return pa.DictionaryArray.from_arrays(indices, pa.array(list(places), pa.string()), ordered=True)
