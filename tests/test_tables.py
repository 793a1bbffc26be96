import gzip
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from latentia.core.errors import InputError
from latentia.tables import check_outputs, check_table_suffix, decode, read_table, write_table

CLEAN = "name,size,count\nAnn,1.5,10\nBo,2.25,2000\nCy,-3.5,30\n"
VALUES = {"name": ["Ann", "Bo", "Cy"], "size": [1.5, 2.25, -3.5], "count": [10, 2000, 30]}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(str(path), **options)

    return read


@pytest.fixture
def column(read):
    """Read the cells as the column x, beside another."""

    def column(cells, separator=",", **options):
        rows = [f'"{cell}"{separator}row{index}' for index, cell in enumerate(cells)]
        return read("\n".join([f"x{separator}key", *rows]), **options)

    return column


@pytest.mark.parametrize(
    ("text", "lines", "note"),
    [
        (CLEAN, [2, 3, 4], None),
        (CLEAN.replace("\n", "\r\n"), [2, 3, 4], None),
        (CLEAN.replace("\n", "\r"), [2, 3, 4], None),
        (CLEAN.replace(",", "\t"), [2, 3, 4], None),
        (CLEAN.replace(",", " , ").replace("Bo", '"Bo"').replace('" ', '"'), [2, 3, 4], None),
        (CLEAN.replace("\n", ",\n"), [2, 3, 4], None),
        (CLEAN.replace("0\n", "0,\n"), [2, 3, 4], None),
        (CLEAN.replace(",", ";").replace(".", ",").replace("2000", "2.000"), [2, 3, 4], None),
        (CLEAN.replace("2000", '"2,000"'), [2, 3, 4], None),
        ("sep=;\n" + CLEAN.replace(",", ";"), [3, 4, 5], None),
        (CLEAN.replace("Bo", "\n  \nBo") + "\n\n", [2, 5, 6], None),
        (CLEAN.replace("Bo", ",,\nBo") + ",,\n", [2, 4, 5], "2 lines from line 3"),
        ("Report, 2024\n\n" + CLEAN, [4, 5, 6], "Report"),
        ("Report,,\nSource,lab,\n,,\n" + CLEAN, [5, 6, 7], "Report"),
        ("Who,What,\n" + CLEAN, [3, 4, 5], "Who"),
        (CLEAN.replace("Ann", ",kg,-\nAnn"), [3, 4, 5], "kg"),
        (CLEAN + "Total,0.25,2040\n", [2, 3, 4], "line 5 (totals)"),
        (CLEAN + "合计,,2040\nMean,0.08,680\n\nMeasured in May\n", [2, 3, 4], "(totals)"),
        (CLEAN + "Source: lab,,\n", [2, 3, 4], "Source"),
    ],
)
def test_saved_forms_give_the_clean_table(read, text, lines, note):
    table = read(text)
    assert table.frame.to_pydict() == VALUES
    assert list(table.lines) == lines
    assert len(table.original) == 3
    assert not table.problems
    assert note in " ".join(table.notes) if note else not table.notes


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2\n3,4\n", {"x0": [1, 3], "x1": [2, 4]}),
        ("a,1.5\nb,2\n", {"x0": ["a", "b"], "x1": [1.5, 2]}),
        ("Title\n1.5,2\n3,4\n", {"x0": [1.5, 3], "x1": [2, 4]}),
        ("# a b\n1.5  2\n3 4\n", {"a": [1.5, 3], "b": [2, 4]}),
        ("a,b\nMean,5\nKind,5\nMean,5\n", {"a": ["Mean", "Kind", "Mean"], "b": [5, 5, 5]}),
        ("1.5,\n3,4\n5,6\n", {"x0": [1.5, 3, 5], "x1": [None, 4, 6]}),
        ("0,1\n3.5,2\n5,4\n", {"0": [3.5, 5], "1": [2, 4]}),
        ("0,1\n1,1\n0,1\n", {"x0": [0, 1, 0], "x1": [1, 1, 1]}),
        ("land,2019,2020\nA,1,2\nB,4,3\n", {"land": ["A", "B"], "2019": [1, 4], "2020": [2, 3]}),
        ("a,b\n2024-01-01,2024-02-01\n", {"a": [datetime(2024, 1, 1)], "b": [datetime(2024, 2, 1)]}),
        (",a\n0,5\n1,6\n", {"x0": [0, 1], "a": [5, 6]}),
        ("a,a,a_2,\n1,2,3,4\n", {"a": [1], "a_3": [2], "a_2": [3], "x3": [4]}),
        ("x\n3,6\n1,85\n", {"x": [3.6, 1.85]}),
        ("x\n1\n\n3\n", {"x": [1, None, 3]}),
        (
            'text\nred fox\n"blue, grey"\nowl\nelk\n',
            {"text": ["red fox", "blue, grey", "owl", "elk"]},
        ),
        ("a,b\n1,\n,\n,2\n3,4\n", {"a": [1, None, None, 3], "b": [None, None, 2, 4]}),
        ("a,b\nx,1\nZoe,\n", {"a": ["x", "Zoe"], "b": [1, None]}),
        ("a,b\nShell,1\nBP,2\nTotal,7\n", {"a": ["Shell", "BP", "Total"], "b": [1, 2, 7]}),
        ("a,b\n1,5\n2,6\nTotal,11\n", {"a": [1, 2], "b": [5, 6]}),
        ("a\n" + "".join(f"{n}\n" for n in range(10)) + "45\n", {"a": list(range(10))}),
    ],
)
def test_every_row_of_data_is_kept_and_no_other(read, text, expected):
    assert read(text).frame.to_pydict() == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "NA", "n/a", "#N/A", "NaN", " ", "-", "2"], [1, None, None, None, None, None, None, 2]),
        (["1.5", "inf", "-Inf", "nan"], [1.5, np.inf, -np.inf, None]),
        (["1,203.5", "7", "1,000,000"], [1203.5, 7, 1e6]),
        (["1,23,456"], [123456]),
        (["1.203,5", "7", "1\u202f203,5"], [1203.5, 7, 1203.5]),
        (["1.234", " 2.345"], [1.234, 2.345]),
        (["$1,200.50", "($3.00)", "-$4", "5"], [1200.5, -3, -4, 5]),
        (["12%", "7.5 %"], [12, 7.5]),
        (["\u22122", "3-", "\uff11\uff12"], [-2, -3, 12]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["NA", "EU", "None", " EU ", ""], ["NA", "EU", "None", "EU", None]),
        (["Yes", "yes", "no", "YES.", "yes"], ["yes", "yes", "no", "yes", "yes"]),
        (["Zoe\u0308 A", "Zoë\xa0A"], ["Zoë A", "Zoë A"]),
        (["0x1F", "0x20"], ["0x1F", "0x20"]),
        (["Market 2020", "Junior 2021"], ["Market 2020", "Junior 2021"]),
        (["31/01/2024", "1/2/24", "n/a"], [datetime(2024, 1, 31), datetime(2024, 2, 1), None]),
        (["1/31/2024 1:05 PM", "1/2/2024 12:00 am"], [datetime(2024, 1, 31, 13, 5), datetime(2024, 1, 2)]),
        (
            ["2024/2/1", "1 Feb 2024", "February 1, 2024", "2024年2月1日", "2024-02"],
            [datetime(2024, 2, 1)] * 5,
        ),
        (["2024-02-01T01:00+01:00", "2024-02-01 00:00:00Z"], [datetime(2024, 2, 1, tzinfo=UTC)] * 2),
        (["31.01.2024 09:00"], [datetime(2024, 1, 31, 9)]),
        (["9:30", "10:00:05"], [datetime(1970, 1, 1, 9, 30), datetime(1970, 1, 1, 10, 0, 5)]),
    ],
)
def test_cells_get_their_values(column, cells, expected):
    table = column(cells)
    assert table.frame["x"].to_pylist() == expected
    assert not table.problems


@pytest.mark.parametrize(
    ("cells", "separator", "line", "fix"),
    [
        (["about 3", "4", "5"], ",", 2, "not a number"),
        (["3", "4", "#DIV/0!"], ",", 4, "not a number"),
        (["3.5", "1203,5", "4.5"], ",", 3, "not a number"),
        ([f"{n} kg" for n in range(20)], ",", 2, "not a number"),
        (["unknown"] * 30 + list(map(str, range(20))), ",", 2, "not a number"),
        (["5%", "0.07", "6%"], ",", 3, "unit"),
        (["$5", "€7", "$6"], ",", 3, "unit"),
        (["12", "1.234"], ";", 3, "--decimal"),
        (["12", "1,234"], ",", 3, "--decimal"),
        (["01/01/2024", "01/02/2024"], ",", 3, "--dates"),
        (["2024-01-01", "2024-02-30", "2024-03-01"], ",", 3, "not a date"),
    ],
)
def test_unclear_columns_stay_text_and_name_the_cell(column, cells, separator, line, fix):
    table = column(cells, separator)
    assert table.frame["x"].to_pylist() == cells
    assert f"line {line}, column 'x': '{cells[line - 2]}'" in table.problems["x"]
    assert fix in table.problems["x"]


def test_options_settle_what_is_ambiguous(column):
    assert column(["1.234"], ";", decimal=".").frame["x"].to_pylist() == [1.234]
    assert column(["1.234"], decimal=",").frame["x"].to_pylist() == [1234]
    assert column(["01/02/2024"], dates="dmy").frame["x"].to_pylist() == [datetime(2024, 2, 1)]
    assert column(["01/02/2024"], dates="mdy").frame["x"].to_pylist() == [datetime(2024, 1, 2)]
    assert "'1.5'" in column(["2", "1.5"], decimal=",").problems["x"]


def test_points_beside_decimal_commas_are_not_guessed(read):
    assert list(read('a,b\n"1,5",1.234\n"2,5",7\n').problems) == ["b"]


def test_original_keeps_spellings(read):
    table = read(
        "id,card,phone,code,word,size\n007,12345678901234567890,+4930,1.10,Yes,1.5\n8,1,+33,1.1,yes ,NA\n",
        text_columns=["code"],
    )
    assert table.frame["id"].to_pylist() == [7, 8]
    assert table.frame["code"].to_pylist() == ["1.10", "1.1"]
    assert [list(row.values()) for row in table.original.to_pylist()] == [
        ["007", "12345678901234567890", "+4930", "1.10", "Yes", 1.5],
        ["8", "1", "+33", "1.1", "yes ", None],
    ]


def test_lines_count_breaks_inside_cells(read):
    table = read('a,b\n"two\nlines",1\nz,2\n')
    assert table.frame["a"].to_pylist() == ["two\nlines", "z"]
    assert list(table.lines) == [2, 4]


def test_a_stray_word_far_down_is_found(read):
    table = read("a,b\n" + "1.5,2\n" * 300_000 + "oops,2\n1,2\n")
    assert "line 300002" in table.problems["a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,4,5\n", "line 3: 3 cells"),
        ('a,b\n1,2\n3,"4\n5,6\n', "line 3: a quote"),
        (",".join("a" * 20_001) + "\n", "limit is 20,000"),
        (b"\x89PNG\r\n\x1a\n" + bytes(64), "does not look like text"),
        (gzip.compress(CLEAN.encode())[:20], "Cannot read"),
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


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *[
            ("城市,人口\n北京,2189\n上海,2487\n", name)
            for name in ("utf-8", "utf-8-sig", "utf-16", "gb18030")
        ],
        ("name,price\nJosé,£3\nZoë,€4\n", "cp1252"),
        ("a,b\n" + "1,2\n" * 100_000 + "é,3\n", "utf-8"),
    ],
    ids=lambda value: ascii(value[:9]),
)
def test_encodings_are_detected(text, encoding):
    assert decode(text.encode(encoding), "a.txt", None) == text


def test_a_named_encoding_is_used_or_refused():
    assert decode("Привет".encode("cp1251"), "a.txt", "cp1251") == "Привет"
    for encoding in ("utf-8", "klingon"):
        with pytest.raises(InputError, match=rf"a\.txt.*{encoding}"):
            decode(b"caf\xe9", "a.txt", encoding)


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
        [1, 0.5, "true", "a", datetime(1970, 1, 1), 1.5, None],
        [2, None, "false", "b", None, 0, None],
    ]
    assert table.original.schema.types[:3] == stored.schema.types[:3]
    assert list(table.problems) == ["list"]
    write_table([table.original], str(tmp_path / "a.csv"))
    assert read_table(str(tmp_path / "a.csv")).frame["list"].to_pylist() == ["[1]", "[2]"]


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
    assert read_table(path).frame.equals(table)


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


def test_outputs_are_checked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(CLEAN)
    (tmp_path / "soft.csv").symlink_to("in.csv")
    (tmp_path / "hard.csv").hardlink_to("in.csv")
    check_outputs(["out.csv", "-"], ["in.csv", "-"])
    for outputs, message in [
        (["soft.csv"], "input"),
        (["hard.csv"], "input"),
        (["out.csv", "./out.csv"], "another output"),
        (["absent/out.csv"], "folder"),
        (["."], "folder"),
    ]:
        with pytest.raises(InputError, match=message):
            check_outputs(outputs, ["in.csv"])
    with pytest.raises(InputError, match=r"\.parquet"):
        check_table_suffix("out.json")
