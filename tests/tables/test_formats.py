import gzip
import io
import json
import subprocess
import sys
from datetime import datetime, time

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from support import CLEAN, VALUES

from latentia.core.errors import InputError
from latentia.tables import read_table


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("age,height\n30 150\n", "not separated as"),
        ("a,b\n1,2\n3,4,5\n", "line 3: 3 cells"),
        ('a,b\n1,2\n3,"4\n5,6\n', "line 3: a quote"),
        (",".join("a" * 20_001) + "\n", "limit is 20,000"),
        (b"\x89PNG\r\n\x1a\n" + bytes(64), "does not look like text"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:20], "Cannot read"),
        (b"PK\x03\x04 and no more", "Cannot read"),
        (b"PAR1\x15 and no more", "Cannot read"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_unreadable_files_are_refused_by_name(read, content, message):
    with pytest.raises(InputError, match=message) as caught:
        read(content)
    assert "data.csv" in str(caught.value)
    assert "\n" not in str(caught.value)


def test_missing_file_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        read_table(str(tmp_path / "absent.csv"))


def test_gzip_is_read_up_to_its_unpacked_limit(read, monkeypatch):
    assert read(gzip.compress(CLEAN.encode())).frame.to_pydict() == VALUES
    monkeypatch.setattr("latentia.tables.grid.MAX_BYTES", 1000)
    with pytest.raises(InputError, match="Parquet"):
        read(gzip.compress(CLEAN.encode() * 100))


def test_workbook(tmp_path):
    path = str(tmp_path / "book.xlsx")
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        sheet = book.add_worksheet("Data")
        sheet.write("B1", "Report")
        sheet.write_row("B3", ["id", "size", "typed", "day", "ratio"])
        sheet.write_row("B4", ["007", 1.234, "5", datetime(2024, 2, 1), 1])
        sheet.write_row("B5", ["008", 2.345, 6, datetime(2024, 2, 2)])
        sheet.write_formula("F5", "=1/0", None, "#DIV/0!")
        book.add_worksheet("Other").write_column("A1", ["y", 9])
    table = read_table(path)
    assert table.frame.to_pylist()[0] == {
        "id": 7,
        "size": 1.234,
        "typed": 5,
        "day": datetime(2024, 2, 1),
        "ratio": "1",
    }
    assert table.original["id"].to_pylist() == ["007", "008"]
    assert "row 5, column 'ratio': '#DIV/0!'" in table.problems["ratio"]
    assert "--sheet" in table.notes[0]
    assert read_table(path, decimal=",").frame["size"].to_pylist() == [1.234, 2.345]
    assert read_table(path, sheet="Other").frame.to_pydict() == {"y": [9]}
    with pytest.raises(InputError, match="Data, Other"):
        read_table(path, sheet="Absent")


def test_numpy_files(tmp_path):
    path = str(tmp_path / "a.npy")
    np.save(path, np.array([[1, 2.5], [3, np.nan]], ">f4"))
    assert read_table(path).frame.to_pydict() == {"x0": [1, 3], "x1": [2.5, None]}
    np.save(path, np.array([{}], object))
    with pytest.raises(InputError, match="Python objects"):
        read_table(path)


def test_a_pipe_passes_through_without_heavy_imports():
    script = (
        "import sys; from latentia.tables import *; write_table([read_table('-').original], '-');"
        "assert not {'pandas', 'python_calamine', 'xlsxwriter', 'pyarrow.parquet'} & set(sys.modules)"
    )
    text = b"id,word,size,day\n007,a,1.5,2024-02-01\n008,b,,2024-02-02\n"
    done = subprocess.run([sys.executable, "-c", script], input=text, capture_output=True, check=True)
    assert done.stdout == text


def test_merged_cells_give_their_value_to_each_row(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:C1", "Sales by region")
        sheet.merge_range("A2:A3", "region")
        sheet.merge_range("B2:C2", "sales")
        sheet.write_row("B3", ["north", "south"])
        sheet.merge_range("A4:A5", "East")
        sheet.merge_range("A6:A7", "West")
        sheet.write_column("B4", [1, 2, 3])
        sheet.write_column("C4", [5, 6, 7])
        sheet.merge_range("B7:C7", 4)
        sheet.merge_range("A8:C8", "Source: the ledger")
    assert read_table(tmp_path / "book.xlsx").frame.to_pydict() == {
        "region": ["East", "East", "West", "West"],
        "sales north": [1, 2, 3, 4],
        "sales south": [5, 6, 7, 4],
    }


def test_a_sheets_own_numbers_are_never_in_doubt(tmp_path):
    columns = {
        "typed": [1.125, 2.375],
        "text": ["1,5", "2,5"],
        "mixed": [1.125, "2,5"],
        "lap": [time(0, 1), "0:02:00"],
    }
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"default_date_format": "hh:mm:ss"}) as book:
        sheet = book.add_worksheet()
        for place, (name, cells) in enumerate(columns.items()):
            sheet.write_column(0, place, [name, *cells])
    table = read_table(tmp_path / "book.xlsx")
    assert list(table.frame.to_pydict().values()) == [[1.125, 2.375], [1.5, 2.5], [1.125, 2.5], [60, 120]]
    assert table.original.to_pydict() == columns


def test_a_cover_sheet_is_passed_over(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("About").write_column("A1", ["Exported in May", "By the lab"])
        sheet = book.add_worksheet("Data")
        for place, (name, cells) in enumerate(VALUES.items()):
            sheet.write_column(0, place, [name, *cells])
    assert read_table(tmp_path / "book.xlsx").frame.to_pydict() == VALUES


def test_json_lines(read):
    rows = [
        {"id": "007", "day": "2024-02-01", "size": 1.5, "ok": True},
        {"id": "008", "day": None, "size": 2},
    ]
    table = read("\ufeff" + "\r\n\r\n".join(map(json.dumps, rows)))
    assert table.original.to_pylist() == [rows[0], rows[1] | {"ok": None}]
    assert table.frame["day"].to_pylist() == [datetime(2024, 2, 1), None]
    assert read('# Export\n{"a": NaN, "b": "\\" NaN"}\n{"a": 1}').original.to_pydict() == {
        "a": [None, 1],
        "b": ['" NaN', None],
    }
    for text, cause in [
        (json.dumps(rows), "JSON Lines"),
        ('{"a": 1}\n{"a": "x"}', "changed from number to string"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(text)


@pytest.mark.parametrize(
    "write", [pd.DataFrame.to_feather, pl.DataFrame.write_ipc, pl.DataFrame.write_ipc_stream]
)
def test_feather(read, write):
    write((pd if write is pd.DataFrame.to_feather else pl).DataFrame(VALUES), file := io.BytesIO())
    assert read(file.getvalue()).frame.to_pydict() == VALUES
    with pytest.raises(InputError, match="Cannot read"):
        read(file.getvalue()[:300])


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_stata_and_spss_give_their_value_labels(tmp_path, write):
    frame = pd.DataFrame(
        {"mood": [3, 1, 2, np.nan], "trust": [0, 5, 10, 7], "size": [1.5, 2, 3, 4], "name": list("abcd")}
    )
    labels = {"mood": {1: "sad", 2: "calm", 3: "glad"}, "trust": {0: "none", 10: "full"}}
    write(frame, tmp_path / "t", variable_value_labels=labels)
    table = read_table(tmp_path / "t")
    assert table.frame.to_pydict() == frame.to_dict("list") | {"mood": ["glad", "sad", "calm", None]}
    assert table.frame["mood"].chunk(0).dictionary.to_pylist() == ["sad", "calm", "glad"]
    assert "only some have labels" in table.notes[0]
    (tmp_path / "t").write_bytes((tmp_path / "t").read_bytes()[:200])
    with pytest.raises(InputError, match="Cannot read"):
        read_table(tmp_path / "t")


def test_what_spss_declares_missing_is_blank_and_is_kept(tmp_path):
    pyreadstat.write_sav(pd.DataFrame({"age": [30, 99, 41]}), tmp_path / "t", missing_ranges={"age": [99]})
    table = read_table(tmp_path / "t")
    assert (table.frame["age"].to_pylist(), table.original["age"].to_pylist()) == (
        [30, None, 41],
        [30, 99, 41],
    )


@pytest.mark.parametrize("version", [114, 117, 118])
def test_each_version_of_stata(tmp_path, version):
    pd.DataFrame(VALUES).astype({"name": "category"}).to_stata(
        tmp_path / "t", version=version, write_index=False
    )
    assert read_table(tmp_path / "t").frame.to_pydict() == VALUES


def test_a_pipe_that_claims_to_be_seekable_loses_nothing(monkeypatch):
    class Pipe(io.BytesIO):
        def seek(self, *_):
            return 0

    monkeypatch.setattr("sys.stdin", sys.__stdin__)
    monkeypatch.setattr("latentia.tables.formats.open", lambda *_, **__: Pipe(CLEAN.encode()), raising=False)
    assert read_table("-").frame.to_pydict() == VALUES


@pytest.mark.parametrize("code", ["mood=9", "mood=Refused", "9"])
def test_a_labelled_value_is_missing_by_its_code_or_its_label(tmp_path, code):
    labels = {"mood": {1: "sad", 2: "glad", 9: "refused"}}
    pyreadstat.write_sav(pd.DataFrame({"mood": [2, 9, 1]}), tmp_path / "t", variable_value_labels=labels)
    table = read_table(tmp_path / "t", missing=[code])
    assert table.frame["mood"].to_pylist() == ["glad", None, "sad"]
    assert table.original["mood"].to_pylist() == ["glad", "refused", "sad"]


def test_statas_periods_are_the_dates_that_pandas_reads(tmp_path):
    formats = {name: name for name in ("tw", "tm", "tq", "th", "td")}
    days = pd.to_datetime(["2000-08-17", None, "1955-12-31"])
    pd.DataFrame(dict.fromkeys(formats, days)).assign(x=1).to_stata(
        tmp_path / "t", convert_dates=formats, write_index=False
    )
    table, expected = read_table(tmp_path / "t"), pd.read_stata(tmp_path / "t")[list(formats)]
    assert table.dates == set(formats)
    pd.testing.assert_frame_equal(table.frame.to_pandas()[list(formats)], expected.astype("M8[us]"))


def test_a_bare_na_among_quoted_months_is_blank(read):
    assert read('"a","d"\n1,"Oct18"\n2,"Oct24"\n3,NA\n4,"Nov14"\n5,"late"').frame["d"].null_count == 1


@pytest.mark.filterwarnings("ignore:Period.*deprecated")
@pytest.mark.parametrize("frequency", ["W", "W-WED", "2W", "B", "2M", "Q", "D", "h", "15min", "s", "ms"])
def test_periods_start_when_pandas_says(tmp_path, frequency):
    periods = pd.Series(pd.period_range("1969-12-10", periods=30, freq=frequency)).mask(np.arange(30) == 3)
    frame = pd.DataFrame({"t": periods, "x": 1})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_csv(tmp_path / "t.csv", index=False)
    for name in ("t.parquet", "t.csv"):
        found = read_table(tmp_path / name).frame["t"].to_numpy()
        np.testing.assert_array_equal(found, periods.dt.start_time.to_numpy())
