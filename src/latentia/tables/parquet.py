"""Parquet files and folders of them, as one table."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from latentia.core.errors import InputError


def parquet_files(paths: Sequence[Path]) -> list[Path]:
    """A folder stands for its .parquet files, with part.2 before part.10."""

    def natural(path: Path) -> str:
        return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path))

    found = ([*sorted(path.rglob("*.parquet"), key=natural)] if path.is_dir() else [path] for path in paths)
    return [file for files in found for file in files if not file.is_dir()]


def open_dataset(paths: Sequence[Path]) -> Any:
    """A pyarrow dataset with every file's columns, and those that folders such as year=2024 name."""
    from pyarrow import dataset

    files = list(map(str, parquet_files(paths)))
    if not files:
        raise InputError(f"There are no .parquet files in {paths[0]}")
    options = {"partitioning": "hive", "partition_base_dir": str(paths[0])} if paths[0].is_dir() else {}
    try:
        first = dataset.dataset(files, format="parquet", **options)
        schemas = [first.schema, *(file.physical_schema for file in first.get_fragments())]
        # pandas stores an unnamed index as a column.
        columns = [
            f
            for f in pa.unify_schemas(schemas, promote_options="permissive")
            if f.name != "__index_level_0__"
        ]
        return dataset.dataset(files, pa.schema(columns), format="parquet", **options)
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {paths[0]} as Parquet: {reason}") from None
