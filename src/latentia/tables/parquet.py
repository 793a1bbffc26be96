"""Parquet files and folders of them, as one table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import dataset
from pyarrow.parquet import FileMetaData, ParquetFile, read_metadata

from latentia.core.errors import InputError
from latentia.tables.arrays import from_strings, to_arrow, without_polars_types
from latentia.tables.index import range_index, with_index_field
from latentia.tables.output import lossless_type


@dataclass(frozen=True)
class Part:
    """One file of a table."""

    source: str | pa.Buffer
    metadata: FileMetaData
    keys: dict[str, pa.Scalar]  # The values that its folders give, as year=2024 does.
    index: range | None


class ParquetTable:
    """Every file's columns, the keys of their folders, and a pandas index that only metadata holds."""

    def __init__(self, sources: Sequence[Path | pa.Buffer], name: str) -> None:
        culprit = name
        try:
            files = [file for source in sources for file in _files_of(source)]
            if not files:
                raise InputError(f"There are no Parquet files in {name}")
            metadata = []
            for file, _ in files:
                culprit = file if isinstance(file, str) else name
                metadata.append(read_metadata(file))
            culprit = name
            schemas = [without_polars_types(own.schema.to_arrow_schema()) for own in metadata]
            schema = _unified(schemas)
        except (pa.ArrowException, OSError) as error:
            reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            raise InputError(f"Cannot read {culprit} as Parquet: {reason}") from None
        key_names = dict.fromkeys(key for _, own in files for key in own if key not in schema.names)
        keys = {key: lossless_type(from_strings([own.get(key) for _, own in files])) for key in key_names}
        for key, values in keys.items():
            schema = schema.append(pa.field(key, values.type))
        indexes = [range_index(own, about.num_rows) for own, about in zip(schemas, metadata, strict=True)]
        # An index that only counts the rows from 0 holds nothing.
        kept = next((own for own in indexes if own and own != (None, range(len(own[1])))), None)
        self.schema = with_index_field(schema, kept[0]) if kept else schema
        self.parts = [
            Part(file, about, {key: keys[key][place] for key in keys}, index[1] if kept and index else None)
            for place, ((file, _), about, index) in enumerate(zip(files, metadata, indexes, strict=True))
        ]

    def read(self) -> pa.Table:
        tables = []
        for part in self.parts:
            with ParquetFile(part.source, metadata=part.metadata) as file:
                tables.append(self._completed(file.read(), part, 0))
        return pa.concat_tables(tables)

    def batches(self, part: Part, group: int, start: int, n_rows: int) -> Iterator[pa.Table]:
        """A row group's rows, `n_rows` at a time. `start` is its first row's place in the part."""
        # A buffer, and no reading ahead, keep memory flat however large a row group is.
        with ParquetFile(part.source, metadata=part.metadata, buffer_size=2**20, pre_buffer=False) as file:
            for batch in file.iter_batches(n_rows, [group], use_threads=False):
                yield self._completed(pa.table(batch), part, start)
                start += len(batch)

    def _completed(self, rows: pa.Table, part: Part, start: int) -> pa.Table:
        if rows.column_names == self.schema.names:
            return rows.cast(self.schema)
        columns = {key: pa.repeat(value, len(rows)) for key, value in part.keys.items()}
        if part.index is not None:
            own = part.index[start : start + len(rows)]
            columns[self.schema.names[-1]] = to_arrow(np.arange(own.start, own.stop, own.step))
        columns |= dict(zip(rows.column_names, rows.columns, strict=True))
        whole = [
            columns[field.name] if field.name in columns else pa.nulls(len(rows), field.type)
            for field in self.schema
        ]
        return pa.table(whole, names=self.schema.names).cast(self.schema)


def _files_of(source: Path | pa.Buffer) -> list[tuple[str | pa.Buffer, dict[str, str]]]:
    """With the keys that their folders give, and with part.2 before part.10."""
    if not isinstance(source, Path) or not source.is_dir():
        return [(str(source) if isinstance(source, Path) else source, {})]
    paths = dataset.dataset(source, pa.schema([]), format="parquet").files
    paths.sort(key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), path))
    inner = {path: Path(path).relative_to(source).as_posix() for path in paths if _is_part(path)}
    names = dict.fromkeys(name for path in inner.values() for name in re.findall(r"([^/=]+)=[^/]*/", path))
    hive = dataset.HivePartitioning(pa.schema(dict.fromkeys(map(unquote, names), pa.string())))
    return [(path, dataset.get_partition_keys(hive.parse(own))) for path, own in inner.items()]


def _is_part(path: str) -> bool:
    """A damaged part still counts, so that it is refused. A README does not."""
    with open(path, "rb") as file:
        return path.lower().endswith((".parquet", ".parq", ".pq")) or file.read(4) == b"PAR1"


def _unified(schemas: list[pa.Schema]) -> pa.Schema:
    """A column that is a dictionary in only some files is decoded."""
    if all(schema.equals(schemas[0]) for schema in schemas):
        return schemas[0]
    plain = {field.name for schema in schemas for field in schema if not pa.types.is_dictionary(field.type)}

    def decoded(field: pa.Field) -> pa.Field:
        is_mixed = field.name in plain and pa.types.is_dictionary(field.type)
        return field.with_type(field.type.value_type) if is_mixed else field

    alike = [pa.schema(map(decoded, schema), schema.metadata) for schema in schemas]
    return pa.unify_schemas(alike, promote_options="permissive")
