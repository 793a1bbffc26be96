"""Parquet and .npy inputs that are too large to load whole."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from latentia.core.errors import InputError
from latentia.core.sources import MemorySource, StreamSource
from latentia.inputs.chunk import Chunk
from latentia.inputs.opening import Input, open_input, open_parquet
from latentia.tables import missing, periods
from latentia.tables.arrays import to_arrow
from latentia.tables.columns import read_stored

STREAMED_CELLS = 2**25


@dataclass(frozen=True)
class LargeTable:
    source: Input  # The cells as the file holds them.
    names: list[str]
    blank: missing.Codes
    problems: dict[str, str]  # Of the first chunk's columns.
    has_periods: bool

    @classmethod
    def open(cls, arguments: Namespace) -> "LargeTable | None":
        """None for any other input, which goes to the reader. That says what is wrong with it."""
        path = Path(arguments.input)
        try:
            if path.is_dir() or (path.is_file() and path.suffix.lower() == ".parquet"):
                source = open_parquet([path], arguments.jobs, as_stored=True)
            elif path.is_file() and path.suffix.lower() == ".npy":
                source = open_input(path, arguments.jobs)
            else:
                return None
        except InputError:
            return None
        names = list(map(source.head.title, range(len(source.head.names))))
        if source.n_rows * len(names) <= STREAMED_CELLS:
            return None
        if arguments.decimal or arguments.dates or arguments.header or arguments.sheet:
            raise InputError(
                f"{path} is large enough to be streamed, "
                "so --decimal, --dates, --header and --sheet do not apply"
            )
        blank = missing.Codes(arguments.missing, names, "--missing")
        accepted = missing.Codes(arguments.not_missing, names, "--not-missing")
        first, problems = as_table(next(_chunks(source))), {}
        dated = periods.as_dates(first)
        for name, cells in zip(names, dated.columns, strict=True):
            values = missing.without_codes(read_stored(cells).values, blank.of(name))
            if found := missing.suspect_number(values, accepted.of(name)):
                row, reason = found
                problems[name] = f"{path}, row {row + 1}, column {name!r}: '{cells[row]}' {reason}"
        return cls(source, names, blank, problems, has_periods=dated.schema != first.schema)

    def chunks(self) -> Iterator[Chunk]:
        return _chunks(self.source)

    def to_model(self, chunk: Chunk) -> Chunk:
        """With periods as dates, and blanks for the codes that the user named."""
        if not (self.blank.pairs or self.has_periods):
            return chunk
        table = periods.as_dates(as_table(chunk))
        columns = [missing.without_codes(table[name], self.blank.of(name)) for name in self.names]
        return Chunk.of(pa.table(columns, schema=table.schema), chunk.first_row)


def _chunks(source: Input) -> Iterator[Chunk]:
    assert isinstance(source.chunks, MemorySource | StreamSource)
    return iter(source.chunks)


def as_table(chunk: Chunk) -> pa.Table:
    if chunk.is_frame:
        return chunk.data.to_native()
    return pa.table({chunk.title(place): to_arrow(cells) for place, cells in enumerate(chunk.data.T)})
