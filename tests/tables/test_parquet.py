from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from latentia.core.errors import InputError
from latentia.tables import read_table, write_table
from latentia.tables.index import index_names


def test_parquet_types(tmp_path):
    stored = pa.table(
        {
            "small": pa.array([1, 2], pa.int8()),
            "real": pa.array([0.5, np.nan], pa.float32()),
            "flag": [True, False],
            "kind": pa.array(["a", "b"]).dictionary_encode(),
            "day": pa.array([0, None], pa.date32()),
            "wait": pa.array([1500, 0], pa.duration("ms")),
            "list": [[1], [2]],
        }
    )
    pq.write_table(stored, tmp_path / "a.parquet")
    table = read_table(str(tmp_path / "a.parquet"))
    assert [list(row.values()) for row in table.frame.to_pylist()] == [
        [1, 0.5, "true", "a", datetime(1970, 1, 1), 1.5, [1]],
        [2, None, "false", "b", None, 0, [2]],
    ]
    assert table.original.schema.types[:3] == stored.schema.types[:3]
    assert not table.problems
    write_table([table.original], str(tmp_path / "a.csv"))
    assert read_table(str(tmp_path / "a.csv")).frame["list"].to_pylist() == ["[1]", "[2]"]


FRAME = pd.DataFrame({"size": np.arange(12) / 2, "kind": list("ab") * 6, "year": np.repeat([2023, 2024], 6)})


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"C{number}" for number in range(12)], name="customer"),
        pd.RangeIndex(1000, 1012, name="customer"),
        pd.RangeIndex(5, 29, 2),
        pd.Index([3, 1, 4, 15, 9, 2, 6, 5, 35, 8, 97, 93]),
        pd.MultiIndex.from_product([[7, 8, 9], list("wxyz")], names=["shop", None]),
    ],
)
@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
def test_a_pandas_index_is_known_and_comes_back(tmp_path, index, write):
    write(FRAME.set_axis(index), tmp_path / "t")
    table = read_table(tmp_path / "t")
    assert set(table.values.column_names) - index_names(table.values.schema) == set(FRAME)
    assert table.original.num_columns == 3 + index.nlevels
    write_table([table.original], str(tmp_path / "out.parquet"))
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out.parquet"), FRAME.set_axis(index), check_index_type=False
    )


def test_a_folder_is_what_arrow_lists(tmp_path):
    for name in ("_temporary/0/a.parquet", ".ipynb_checkpoints/a.parquet", "._a.parquet"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        FRAME.to_parquet(tmp_path / name)
    for name, start in (("part-2", 0), ("part-10.pq", 4), ("part-11.snappy.parquet", 8)):
        FRAME[start : start + 4].to_parquet(tmp_path / name, index=False)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "README.md").write_text("About")
    assert read_table(tmp_path).frame.to_pydict() == FRAME.to_dict("list")
    (tmp_path / "part-12.parquet").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"part-12\.parquet"):
        read_table(tmp_path)


@pytest.mark.parametrize("keys", [[2023, 2024], ["007", "010"], ["a b", "c/d"], [1, None]])
@pytest.mark.parametrize("library", ["polars", "arrow"])
def test_partitions_keep_their_keys(tmp_path, keys, library):
    cells = {"size": [0.5, 1.5, 2.5, 3.5], "key": [keys[0]] * 2 + [keys[1]] * 2}
    if library == "polars":
        pl.DataFrame(cells).write_parquet(tmp_path, partition_by="key")
    else:
        pq.write_to_dataset(pa.table(cells), tmp_path, ["key"])
    assert read_table(tmp_path).original.sort_by("size").to_pydict() == cells


def test_parts_may_differ_in_their_types_and_columns(tmp_path):
    FRAME[:6].astype({"kind": "category", "year": "int16"}).to_parquet(tmp_path / "a.parquet", index=False)
    FRAME[6:].assign(extra=1).to_parquet(tmp_path / "b.parquet", index=False)
    assert read_table(tmp_path).frame.to_pydict() == FRAME.to_dict("list") | {"extra": [None] * 6 + [1] * 6}
