from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest

from latentia.core.errors import InputError
from latentia.tables import read_table, write_table


@pytest.mark.parametrize("suffix", [".csv", ".TSV", ".csv.gz", ".parquet", ".xlsx"])
def test_what_is_written_reads_back(tmp_path, suffix):
    table = pa.table(
        {
            "=name": ["=1+1", "@x", "'=y", "{=A1}", 'a,"b"\nc', "北京"],
            "size": [0.1, -2.5, None, 1e-300, np.inf, 3],
            "count": [1, 2, None, -4, 5, 2**60 + 1],
            "when": [datetime(2024, 2, day, 3 * day - 3) for day in range(1, 7)],
        }
    )
    path = str(tmp_path / f"out{suffix}")
    write_table(iter([table[:2], table[2:]]), path)
    read = read_table(path)
    assert read.frame.drop_columns("=name").equals(table.drop_columns("=name"))
    # In a text file, a leading apostrophe is the guard.
    is_text = suffix not in (".parquet", ".xlsx")
    assert read.frame["=name"].to_pylist() == [
        name.lstrip("'" * is_text) for name in table["=name"].to_pylist()
    ]


def test_csv_is_safe_and_readable_in_a_spreadsheet(tmp_path):
    path = tmp_path / "out.csv"
    plain = pa.table({"+a": ["=1+1", "-5", "-5+A1"], "-1": [-1, 2, 3]})
    write_table([plain], str(path))
    assert path.read_bytes() == b"'+a,-1\n'=1+1,-1\n-5,2\n'-5+A1,3\n"
    write_table([plain, pa.table({"+a": ["é"], "-1": [4]})], str(path))
    assert path.read_bytes().startswith(b"\xef\xbb\xbf'+a")


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_a_failed_write_leaves_the_old_file(tmp_path, suffix):
    def parts():
        yield pa.table({"a": [1]})
        raise KeyboardInterrupt

    path = tmp_path / f"out{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(parts(), str(path))
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("cells", [pa.nulls(1_048_576), ["x" * 32_768]])
def test_excel_limits_are_refused(tmp_path, cells):
    with pytest.raises(InputError, match="1,048,576 rows"):
        write_table([pa.table({"a": cells})], str(tmp_path / "out.xlsx"))
    assert not list(tmp_path.iterdir())
