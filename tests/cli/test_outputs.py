"""What the command writes: the input's own cells, in every format, or nothing."""

import csv
import errno
import os
import signal
import subprocess
import sys
import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook
from support import TABLES

import latentia
from latentia.cli import large

COMMAND = [sys.executable, "-m", "latentia"]
N_ROWS = 24
#: Columns of text, none of which a parsed value could stand for.
SPELLINGS = [
    ["1/3/45", "2/3/45", "13/3/45"],
    ["2001-02", "2002-03"],
    ["10.10.10", "11.10.10"],
    ["192.168.100.150", "192.168.100.151"],
    ["1.10", "1.1", "1.2"],
    ["12E3", "13E4"],
    ["007", "010", "0.5"],
    ["+4930123", "+33123"],
    ["12345678901234567890", "1"],
    ["$1,200.50", "($3.00)", "-$4"],
    ["-1,5", "1.002,25"],
    ["-5%", "12%"],
    ["12:05", "1:02"],
    ["01.2015", "02.2015"],
    ["2024-02-01T01:00+01:00", "2024-02-01T00:00:00.5Z"],
    ["Yes", "yes ", " YES.", "Zoe\u0308", "\uff39es"],
    ["NA", "-", "None", "EU"],
    ['a,"b"\nc', "tab\there", "<r>rich</r>", "_x0041_", "{=A1}", "'=1+1", "http://example.com"],
    ["TRUE", "false"],
]
PLAIN = [["1", "-20", ""], ["0.30000000000000004", "1e-300", "5.0"], ["12.50", "3.00"], ["2024-02-01", ""]]


def cells_of(path):
    """By column, as another program reads them."""
    if path.endswith(".parquet"):
        return pq.read_table(path).to_pydict()
    if path.endswith(".xlsx"):
        rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    else:
        with open(path, encoding="utf-8-sig", newline="") as file:
            rows = list(csv.reader(file, delimiter="\t" if path.endswith(".tsv") else ","))
    return {
        name: [None if cell == "" else cell for cell in cells] for name, *cells in zip(*rows, strict=True)
    }


def save(columns, path):
    if path.endswith(".parquet"):
        pq.write_table(pa.table(columns), path)
    elif path.endswith(".jsonl"):
        pd.DataFrame(columns).to_json(path, orient="records", lines=True)
    elif path.endswith(".xlsx"):
        options = {
            "strings_to_formulas": False,
            "strings_to_urls": False,
            "default_date_format": "yyyy-mm-dd hh:mm",
        }
        with xlsxwriter.Workbook(path, options) as book:
            sheet = book.add_worksheet()
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
            for place, (name, cells) in enumerate(columns.items()):
                sheet.write_column(0, place, [name, *cells])
    else:
        pd.DataFrame(columns).to_csv(path, sep=";", index=False)


@pytest.mark.parametrize("output", ["o.csv", "o.tsv", "o.parquet", "o.xlsx"])
@pytest.mark.parametrize("source", ["t.csv", "t.parquet", "t.jsonl", "t.xlsx"])
def test_the_inputs_columns_equal_the_input(run, source, output):
    rng = np.random.default_rng(list(map(ord, source + output)))
    for command in ("cluster", "regimes", "impute"):
        pools = [SPELLINGS[place] for place in rng.permutation(len(SPELLINGS))]
        columns = {
            f"c{place}": rng.permutation(np.resize(pool, N_ROWS)).tolist() for place, pool in enumerate(pools)
        }
        save({"x": rng.normal(size=N_ROWS).round(2).tolist(), **columns}, source)
        status, _, errors = run(command, source, "--columns", "x", "-k", 1, "-o", output)
        assert status == 0, errors
        written = cells_of(output)
        assert {name: written[name] for name in columns} == columns


@pytest.mark.parametrize("output", ["o.csv", "o.parquet", "o.xlsx"])
def test_a_text_files_plain_numbers_and_dates_get_their_types(run, output):
    columns = {f"c{place}": np.resize(pool, N_ROWS).tolist() for place, pool in enumerate(PLAIN)}
    save({"x": np.arange(N_ROWS) ** 0.5, **columns}, "t.csv")
    assert run("cluster", "t.csv", "--columns", "x", "-k", 1, "-o", output)[0] == 0
    written = cells_of(output)
    for (name, cells), kind in zip(columns.items(), (int, float, float, date.fromisoformat), strict=True):
        assert written[name] == [
            (cell if output == "o.csv" else kind(cell)) if cell else None for cell in cells
        ]


def test_stored_types_come_back(run):
    columns = {
        "x": [0.5, 1.25, 3.0, 7.0],
        "mixed": [1.5, "1.10", None, True],
        "when": [datetime(2024, 2, 1, 3, 4), date(2024, 2, 2), None, datetime(2024, 2, 3, 1)],
        "sum": ["=1+1", "@a", "+b", "-c"],
    }
    save(columns, "t.xlsx")
    for output in ("o.xlsx", "o.csv", "o.parquet"):
        assert run("cluster", "t.xlsx", "--columns", "x", "-k", 1, "-o", output)[0] == 0
    assert {name: cells_of("o.xlsx")[name] for name in columns} == columns
    assert cells_of("o.csv")["mixed"] == cells_of("o.parquet")["mixed"] == ["1.5", "1.10", None, "True"]
    assert cells_of("o.csv")["sum"] == [f"'{cell}" for cell in columns["sum"]]

    stored = pa.table(
        {
            "x": pa.array(columns["x"], pa.float32()),
            "price": [Decimal("1.10")] * 4,
            "wait": [timedelta(seconds=61.5)] * 4,
            "clock": [time(9, 30)] * 4,
            "tags": [["a", "é"]] * 4,
            "key": [uuid.UUID(int=255).bytes] * 4,
            "kind": pa.array(list("abab")).dictionary_encode(),
        }
    )
    pq.write_table(stored, "t.parquet")
    for output in ("o.xlsx", "o.csv", "o.parquet"):
        assert run("cluster", "t.parquet", "-k", 1, "-o", output)[0] == 0
    assert pq.read_table("o.parquet").select(stored.column_names).equals(pq.read_table("t.parquet"))
    first = [cells[0] for cells in cells_of("o.csv").values()]
    assert first[:7] == ["0.5", "1.10", "0:01:01.5", "09:30:00", '["a", "é"]', "00" * 15 + "ff", "a"]
    assert [cells[0] for cells in cells_of("o.xlsx").values()][1:4] == [
        1.1,
        timedelta(seconds=61.5),
        time(9, 30),
    ]


def test_names_come_back_as_they_were(run, tmp_path):
    (tmp_path / "t.csv").write_text(
        ",a, a ,cluster\n" + "".join(f"{3 * n},{n**0.5},{n % 2},{n % 3}\n" for n in range(20))
    )
    assert run("cluster", "t.csv", "-k", 1, "-o", "-")[1].startswith(",a, a ,cluster,cluster_new,")
    assert run("cluster", "t.csv", "-k", 1, "-o", "o.parquet")[0] == 0
    assert list(cells_of("o.parquet"))[:5] == ["x0", "a", "a_2", "cluster", "cluster_new"]


@pytest.mark.parametrize("output", ["o.csv", "o.parquet", "o.xlsx"])
@pytest.mark.parametrize(
    "spell",
    [
        "{:.1f}%".format,
        "${:,.2f}".format,
        lambda value: f"{value:.2f} €".replace(".", ","),
        lambda value: f"{int(value)}:{int(value % 1 * 60):02}",
    ],
)
def test_a_fill_is_spelled_like_its_column_and_changes_no_other_cell(run, output, spell):
    x = np.random.default_rng(0).normal(20, 2, 40)
    cells = [None if row in (3, 9) else spell(value) for row, value in enumerate(x)]
    save({"x": x + np.random.default_rng(1).normal(0, 0.1, 40), "y": cells}, "t.csv")
    assert run("impute", "t.csv", "-k", 1, "-o", output)[0] == 0
    written = cells_of(output)["y"]
    assert [new for new, old in zip(written, cells, strict=True) if old] == list(filter(None, cells))
    read = latentia.tables.read_table(output).frame["y"].to_numpy()
    assert read[[3, 9]] / read[0] == pytest.approx(x[[3, 9]] / x[0], rel=0.03)


@pytest.mark.parametrize("draws", [(), ("--draws", 2)])
def test_fills_keep_stored_types(run, draws):
    values = np.random.default_rng(0).normal(100, 20, (6, 60))
    columns = {
        "small": pa.array(values[0].round()).cast(pa.uint8()),
        "single": pa.array(values[1], pa.float32()),
        "price": pa.array([Decimal(f"{value:.2f}") for value in values[2]]),
        "wait": pa.array(values[3].astype(int), pa.duration("ms")),
        "flag": pa.array(values[4] > 100),
        "size": pa.DictionaryArray.from_arrays(
            pa.array(np.digitize(values[5], [90, 110])), list("SML"), ordered=True
        ),
    }
    rows = {name: np.arange(60) % 12 == place for place, name in enumerate(columns)}
    pq.write_table(
        pa.table({name: columns[name].take(pa.array(range(60), mask=rows[name])) for name in rows}),
        "t.parquet",
    )
    status, _, errors = run("impute", "t.parquet", "-k", 1, "-o", "o.parquet", *draws)
    assert status == 0, errors
    given, written = pq.read_table("t.parquet"), pq.read_table("o.parquet")[:60]
    for name, blank in rows.items():
        assert (written[name].type, written[name].null_count) == (given[name].type, 0)
        assert written[name].filter(~blank).to_pylist() == given[name].filter(~blank).to_pylist()


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("name", ["customer", None])
def test_an_index_is_kept_and_not_modelled(facts, monkeypatch, name, streamed):
    frame = pd.read_csv(TABLES / "faithful.csv")
    frame.index = pd.Index(np.random.default_rng(0).permutation(9999)[:272], name=name)
    frame.to_parquet("t.parquet", row_group_size=100)
    frame.set_axis(pd.RangeIndex(500, 772, name=name)).to_parquet("range.parquet", row_group_size=100)
    monkeypatch.setattr(large, "STREAMED_CELLS", 0 if streamed else 10**9)
    for source in ("t.parquet", "range.parquet"):
        assert list(facts("cluster", source, "-k", 2, "-o", "o.parquet")["columns"]) == list(frame)
        pd.testing.assert_frame_equal(pd.read_parquet("o.parquet")[list(frame)], pd.read_parquet(source))


def test_files_are_written_before_anything_is_printed(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    options = ["-k", "1", "--model", "m", "--report", "r.html"]
    done = subprocess.run(
        [*COMMAND, "impute", TABLES / "penguins.csv", *options], cwd=tmp_path, stdout=writing, stderr=writing
    )
    os.close(writing)
    assert (done.returncode, sorted(os.listdir(tmp_path))) == (0, ["m", "r.html"])


@pytest.fixture
def no_fit(monkeypatch):
    for kind in (latentia.Mixture, latentia.Imputer):
        monkeypatch.setattr(kind, "fit", lambda *_, **__: pytest.fail("The fit began"))


@pytest.mark.usefixtures("no_fit")
@pytest.mark.parametrize("option", ["-o", "--model", "--report", "--checkpoint"])
def test_an_unwritable_output_is_refused_before_the_fit(run, monkeypatch, option):
    suffix = ".html" if option == "--report" else ".csv"
    assert "too long" in run("cluster", TABLES / "faithful.csv", option, "x" * 300 + suffix)[2]

    def refuse(path, _):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    monkeypatch.setattr("pathlib.Path.write_bytes", refuse)
    status, _, errors = run("cluster", TABLES / "faithful.csv", option, f"o{suffix}")
    assert (status, errors, os.listdir()) == (
        1,
        f"latentia: error: Cannot write o{suffix}: permission denied\n",
        [],
    )


@pytest.mark.usefixtures("no_fit")
def test_what_a_sheet_cannot_hold_is_refused_before_the_fit(run):
    np.save("tall.npy", np.arange(2**20))
    np.save("short.npy", np.arange(2000))
    save({"x": [1, 2], "text": ["a", "b" * 40_000]}, "long.csv")
    for words in (["cluster", "tall.npy"], ["impute", "short.npy", "--draws", 600], ["cluster", "long.csv"]):
        assert "a sheet holds at most" in run(*words, "-o", "o.xlsx")[2]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and signals")
@pytest.mark.parametrize("ending", ["full disk", "kill"])
def test_a_write_that_is_cut_short_leaves_one_line_and_no_drafts(tmp_path, ending):
    script = {
        "full disk": "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))",
        "kill": f"import os; os.fsync = lambda _: os.kill(os.getpid(), {signal.SIGTERM:d})",
    }[ending]
    script += """
import sys
from latentia.cli.main import main
for name in sys.argv[2:]:
    print(main(["cluster", sys.argv[1], "-k", "1", "-o", name]))
"""
    outputs = ["o.xlsx", "o.csv", "o.parquet"]
    done = subprocess.run(
        [sys.executable, "-B", "-c", script, TABLES / "faithful.csv", *outputs],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    lines = [f"error: {name}: File too large" if ending == "full disk" else "interrupted" for name in outputs]
    assert done.stderr.splitlines() == [f"latentia: {line}" for line in lines]
    assert (done.stdout.split(), os.listdir(tmp_path)) == (["1" if ending == "full disk" else "130"] * 3, [])


@pytest.mark.parametrize("labels", [[0, 1], pd.MultiIndex.from_tuples([("a", "mean"), ("a", "sd")])])
def test_pandas_reads_the_output_whatever_its_labels_were(run, labels):
    frame = pd.read_csv(TABLES / "faithful.csv").set_axis(labels, axis=1)
    frame.to_parquet("t.parquet")
    assert run("cluster", "t.parquet", "-k", 2, "-o", "o.parquet")[0] == 0
    assert np.array_equal(pd.read_parquet("o.parquet").iloc[:, :2], frame)


def test_pandas_periods_and_intervals_come_back(run, facts):
    frame = pd.read_csv(TABLES / "faithful.csv")[:24]
    periods = {name: pd.period_range("2000-01", periods=24, freq=name) for name in "QMD"}
    cut = pa.DictionaryArray.from_arrays([0, 1] * 12, [{"left": 0, "right": 1}, {"left": 1, "right": 2}])
    stored = pa.table(frame.assign(**periods)).append_column("cut", cut)
    with pa.ipc.new_file("t", stored.schema) as file:
        file.write(stored)
    assert list(facts("cluster", "t", "-k", 1, "-o", "o.csv")["columns"]) == list(frame)
    assert [cells_of("o.csv")[name] for name in periods] == [
        list(own.astype(str)) for own in periods.values()
    ]


def test_json_keeps_its_long_numbers_nested_dates_and_empty_records(run, tmp_path):
    when = "2020-01-01T10:00:00+02:00"
    lines = [
        f'{{"x": {row**0.5}, "id": {10**19 + row}, "o": {{"when": "{when}"}}, "m": {{}}}}' for row in range(9)
    ]
    (tmp_path / "t").write_text("\n".join(lines))
    assert run("cluster", "t", "-k", 1, "--columns", "x", "-o", "o.parquet")[0] == 0
    assert [cells_of("o.parquet")[name][1] for name in ("id", "o", "m")] == [10**19 + 1, {"when": when}, "{}"]


def test_typed_outputs_follow_the_files_decimal_mark(run, tmp_path):
    (tmp_path / "t.csv").write_text("x;n;price\n9,74;2.000;1,50\nNA;3.500;-999\n1,5;1.250;2,25\n")
    assert run("cluster", "t.csv", "-k", 1, "--columns", "x", "-o", "o.parquet")[0] == 0
    written = cells_of("o.parquet")
    assert (written["x"], written["price"]) == ([9.74, None, 1.5], [1.5, -999, 2.25])
    assert written["n"] == ["2.000", "3.500", "1.250"]
