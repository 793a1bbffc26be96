"""A command's input table: its columns by the names that users type, and its rows by their lines."""

import re
import warnings
from argparse import Namespace
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from latentia.cli.large import LargeTable, as_table
from latentia.core.errors import InputError, listing
from latentia.inputs.chunk import Chunk
from latentia.inputs.opening import Input
from latentia.tables import Table, periods, read_table, table_suffix
from latentia.tables.arrays import to_arrow
from latentia.tables.excel import check_room
from latentia.tables.index import index_names, with_word_labels
from latentia.tables.missing import SuspectWarning
from latentia.tables.output import for_format

_READING_OPTIONS = ("encoding", "sheet", "header", "decimal", "dates", "missing")
_NEW_COLUMNS = 3
_ROW_NUMBERS = re.compile(
    r"(?:(?<=', )|(?<=weight of )|(?<=known word: )|^)([Rr])ow(s?) (\d+(?:(?:, | and )\d+)*)"
)


@dataclass(frozen=True)
class Sheet:
    path: str
    names: list[str]
    n_rows: int
    table: Table | LargeTable
    output: str

    @classmethod
    def read(
        cls,
        arguments: Namespace,
        as_text: Iterable[str | None] = (),
        may_stream: bool = False,
        not_missing: Collection[str] = (),
        labelled: Iterable[str] | None = None,
    ) -> "Sheet":
        """The input, once it is known that the output can hold it."""
        path, output = arguments.input, arguments.output or "-"
        suffix = table_suffix(output)
        table: Table | LargeTable
        if may_stream and (large := LargeTable.open(arguments)):
            table, names, n_rows, cells = large, large.names, large.source.n_rows, None
        else:
            options = {name: getattr(arguments, name) for name in _READING_OPTIONS}
            options["labelled"] = None if labelled is None else _AnyCase(map(_folded, labelled))
            texts = _AnyCase(_folded(name) for name in as_text if name)
            # A suspect cell is an error if its column is used, and is nothing if it is not.
            with warnings.catch_warnings(action="ignore", category=SuspectWarning):
                table = read_table(
                    path, **options, not_missing=[*arguments.not_missing, *not_missing], text_columns=texts
                )
            names, n_rows, cells = table.values.column_names, len(table.values), table.original
        if suffix == ".xlsx":
            check_room(
                output, n_rows * (getattr(arguments, "draws", None) or 1), len(names) + _NEW_COLUMNS, cells
            )
        return cls(path, names, n_rows, table, output)

    @property
    def notes(self) -> tuple[str, ...]:
        return self.table.notes if isinstance(self.table, Table) else ()

    @property
    def unindexed_names(self) -> list[str]:
        """Of all the columns but an index."""
        index = (
            index_names(self.table.values.schema)
            if isinstance(self.table, Table)
            else self.table.source.head.index
        )
        return [name for name in self.names if name not in index]

    def column(self, typed: str) -> str:
        """The column that a user means, in any letter case."""
        alike = self._by_folded_name.get(_folded(typed), [])
        matches = [typed] if typed in alike else alike
        if len(matches) != 1:
            known = listing(self.names, 20)
            raise InputError(f"{self.path} has no column {typed!r}. Its columns are {known}")
        return matches[0]

    def data(self, names: Sequence[str], excused: Collection[str] = ()) -> pa.Table:
        """These columns, under the names as given. An unclear cell is an error, unless it is `excused`."""
        assert isinstance(self.table, Table)
        return self.table.values.select(self._checked(names, excused)).rename_columns(list(names))

    def rows_to_model(self, names: Sequence[str], excused: Collection[str]) -> pa.Table | Input:
        """As `data`, but a streamed file comes whole."""
        if isinstance(self.table, Table):
            return self.data(names, excused)
        self._checked(names, excused)
        return self.table.source.map(self.table.to_model)

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.names:
            names[_folded(name)].append(name)
        return names

    def _checked(self, names: Sequence[str], excused: Collection[str]) -> list[str]:
        if not names:
            raise InputError("No column is left to model")
        own = [self.column(name) for name in names]
        for name in own:
            if name in self.table.problems and name not in excused:
                raise InputError(self.table.problems[name])
        return own

    def rows(self) -> pa.Table:
        """The input's own cells, as the output's format can hold them."""
        assert isinstance(self.table, Table)
        return for_format(self.table, table_suffix(self.output))

    def streamed_rows(self, chunk: Chunk) -> pa.Table:
        """As `rows`, for a chunk of a streamed file."""
        rows = as_table(chunk)
        return rows if table_suffix(self.output) == ".parquet" else periods.as_text(rows)

    def reword(self, message: str) -> str:
        """Rows counted from 0 become the file's own line numbers."""
        if not isinstance(self.table, Table):
            return message
        lines, unit = self.table.lines, self.table.unit

        def located(match: re.Match[str]) -> str:
            noun = unit + match[2]
            numbers = re.sub(r"\d+", lambda number: str(lines[int(number[0])]), match[3])
            return f"{noun.title() if match[1] == 'R' else noun} {numbers}"

        return _ROW_NUMBERS.sub(located, message, count=1)

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(self.reword(str(error))) from error


def beside(rows: pa.Table, results: Mapping[str, np.ndarray]) -> pa.Table:
    """The rows with results in new columns."""
    taken = set(map(_folded, rows.column_names))
    for name, values in results.items():
        while _folded(name) in taken:
            name += "_new"
        rows = rows.append_column(name, to_arrow(values))
    return with_word_labels(rows)


class _AnyCase(frozenset[str]):
    def __contains__(self, name: object) -> bool:
        return super().__contains__(_folded(str(name)))


def _folded(name: str) -> str:
    return " ".join(name.split()).casefold()
