"""A command's input table: its columns by the names that users type, and its rows by their lines."""

import re
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from latentia.core.errors import InputError, listing
from latentia.inputs.chunk import Chunk
from latentia.inputs.opening import Input, open_input
from latentia.tables import Table, check_table_suffix, read_table
from latentia.tables.arrays import to_arrow

STREAMED_CELLS = 2**25  # Larger Parquet and .npy files are never loaded whole.
_ROW_NUMBERS = re.compile(
    r"(?:(?<=', )|(?<=weight of )|(?<=known word: )|^)([Rr])ow(s?) (\d+(?:(?:, | and )\d+)*)"
)


@dataclass(frozen=True)
class Sheet:
    path: str
    names: list[str]
    n_rows: int
    table: Table | None  # None if the file is streamed.
    output: str | None

    @classmethod
    def read(
        cls, arguments: Namespace, as_text: Iterable[str | None] = (), may_stream: bool = False
    ) -> "Sheet":
        path = arguments.input
        if arguments.output:
            check_table_suffix(arguments.output)
        if may_stream and (source := _large_input(path)):
            if arguments.decimal or arguments.dates:
                raise InputError(
                    f"{path} is large enough to be streamed, so --decimal and --dates do not apply"
                )
            names = list(map(source.head.title, range(len(source.head.names))))
            return cls(path, names, source.n_rows, None, arguments.output)
        options = {name: getattr(arguments, name) for name in ("encoding", "sheet", "decimal", "dates")}
        table = read_table(path, **options, text_columns=_AnyCase(name for name in as_text if name))
        return cls(path, table.frame.column_names, table.frame.num_rows, table, arguments.output)

    @property
    def notes(self) -> tuple[str, ...]:
        return self.table.notes if self.table else ()

    def column(self, typed: str) -> str:
        """The column that a user means, in any letter case."""
        matches = (
            [typed]
            if typed in self.names
            else [name for name in self.names if _folded(name) == _folded(typed)]
        )
        if len(matches) != 1:
            known = listing(self.names, 20)
            raise InputError(f"{self.path} has no column {typed!r}. Its columns are {known}")
        return matches[0]

    def data(self, names: Sequence[str]) -> Any:
        """These columns, under the names as given. A streamed file comes whole."""
        if self.table is None:
            for name in names:
                self.column(name)
            return self.path
        if not names:
            raise InputError("No column is left to model")
        own = [self.column(name) for name in names]
        for name in own:
            if name in self.table.problems:
                raise InputError(self.table.problems[name])
        return self.table.frame.select(own).rename_columns(list(names))

    def beside(self, results: Mapping[str, np.ndarray], chunk: Chunk | None = None) -> pa.Table:
        """The input's rows, or a streamed chunk's, with results in new columns."""
        if self.table is not None:
            is_typed = (self.output or "").lower().endswith((".parquet", ".xlsx"))
            rows = self.table.original if is_typed else self.table.verbatim
        elif chunk is not None and chunk.is_frame:
            rows = chunk.data.to_native()
        else:
            assert chunk is not None
            rows = pa.table([to_arrow(column) for column in chunk.data.T], names=self.names)
        for name, values in results.items():
            while _folded(name) in map(_folded, rows.column_names):
                name += "_new"
            rows = rows.append_column(name, to_arrow(values))
        return rows

    def reword(self, message: str) -> str:
        """Rows counted from 0 become the file's own line numbers."""
        if self.table is None:
            return message
        lines, is_text = (
            self.table.lines,
            Path(self.path).suffix.lower() not in (".parquet", ".npy", ".xlsx", ".xls"),
        )

        def located(match: re.Match[str]) -> str:
            noun = ("line" if is_text else "row") + match[2]
            numbers = re.sub(r"\d+", lambda number: str(lines[int(number[0])]), match[3])
            return f"{noun.title() if match[1] == 'R' else noun} {numbers}"

        return _ROW_NUMBERS.sub(located, message, count=1)

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(self.reword(str(error))) from error


def _large_input(path: str) -> Input | None:
    """What is not a large Parquet or .npy input goes to the reader, which says what is wrong with it."""
    if Path(path).is_dir() or (Path(path).is_file() and Path(path).suffix.lower() in (".parquet", ".npy")):
        with suppress(InputError):
            source = open_input(path, 1)
            return source if source.n_rows * len(source.head.names) > STREAMED_CELLS else None
    return None


class _AnyCase(frozenset[str]):
    def __contains__(self, name: object) -> bool:
        return _folded(str(name)) in map(_folded, self)


def _folded(name: str) -> str:
    return " ".join(name.split()).casefold()
