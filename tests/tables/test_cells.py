from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest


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
        ["007", "12345678901234567890", "+4930", "1.10", "Yes", "1.5"],
        ["8", "1", "+33", "1.1", "yes ", "NA"],
    ]


def test_a_stray_word_far_down_is_found(read):
    table = read("a,b\n" + "1.5,2\n" * 300_000 + "oops,2\n1,2\n")
    assert "line 300002" in table.problems["a"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12:05", "3:10", "NA"], [725, 190, None]),
        (["59:30", "1:02:10"], [3570, 3730]),
        (["1:02.5", "-0:30"], [62.5, -30]),
        (["0 days 00:12:05", "-1 days +23:00:00"], [725, -3600]),
    ],
)
def test_durations_are_numbers(column, cells, expected):
    table = column(cells)
    assert table.frame["x"].to_pylist() == expected
    assert "as numbers" in table.notes[0]


@pytest.mark.parametrize(
    "cells",
    [
        ["0", "1", "2", "3+", "0", "1"],
        ["<1", "1", "2", "3-5", "6 or more", "1"],
        ["<5", "5-9", ">=10"],
        ["192.168.100.150", "172.116.254.100"],
        ["192.168.100.150", "10.0.0.1"],
        ["1.2.3", "1.10.0", "2.0"],
    ],
)
def test_levels_addresses_and_versions_are_words(column, cells):
    table = column(cells)
    assert (table.frame["x"].to_pylist(), table.problems) == (cells, {})


@pytest.mark.parametrize(
    "cells", [["1", "2", "3", "1-2"], ["1", "5", "3+"], [*map(str, range(20, 60)), "90+"]]
)
def test_a_range_among_numbers_that_it_covers_or_among_many_is_a_stray(column, cells):
    assert f"'{cells[-1]}' is not a number" in column(cells).problems["x"]


MONTHS = pd.date_range("1966-01-01", "1971-12-01", freq="MS")
QUARTERS, DAYS = MONTHS[::3], pd.date_range("1999-12-01", "2000-02-20")


@pytest.mark.parametrize(
    ("moments", "cells"),
    [
        *[
            (MONTHS, MONTHS.strftime(form))
            for form in ("%m.%Y", "%m/%Y", "%m%Y", "%b-%y", "%b %Y", "%YM%m", "%Y %b")
        ],
        (MONTHS + pd.Timedelta(days=14), (MONTHS + pd.Timedelta(days=14)).strftime("%d/%m/%y")),
        *[
            (QUARTERS, [form.format(day.year, day.quarter) for day in QUARTERS])
            for form in ("{}Q{}", "{}-Q{}", "{} q{}", "Q{1} {0}", "{1}Q{0}")
        ],
        *[
            (DAYS, DAYS.strftime(form))
            for form in (
                "%d%m%Y",
                "%d%b%Y",
                "%d%b%Y:00:00:00",
                "%d-%b-%y",
                "%a, %d %b %Y",
                "%m/%d/%y",
                "%y-%m-%d",
                "%B %d, %Y",
            )
        ],
        (DAYS[5::7], DAYS[5::7].strftime("%G-W%V")),
    ],
    ids=lambda value: str(value[1])[:16],
)
def test_periods_and_days_in_any_spelling(column, moments, cells):
    shuffled = np.random.default_rng(0).permutation(len(cells))
    for order in (np.arange(len(cells)), shuffled):
        assert column(np.array(cells)[order]).frame["x"].to_pylist() == list(moments[order])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["13/01/10", "13/01/60"], "two centuries"),
        ([f"15/06/{year:02}" for year in range(100)], "two centuries"),
        (pd.date_range("2023-12-20", "2024-01-20").strftime("%y-%m-%d"), "--dates ymd"),
        (pd.date_range("2024-01-10", "2024-02-20").strftime("%b-%d"), "month and its day"),
    ],
)
def test_dates_whose_sequence_is_in_doubt_are_asked_about(column, cells, cause):
    table = column(list(cells))
    assert cause in table.problems["x"]
    assert table.dates == {"x"}


def test_the_year_may_be_said_to_come_first(column):
    assert column(["24-01-15"], dates="ymd").frame["x"].to_pylist() == [datetime(2024, 1, 15)]


def test_measurements_near_a_months_spelling_stay_numbers(column):
    assert column(["1.1950", "2.2030", "3.2050", "4.1980"]).frame["x"].to_pylist() == [
        1.195,
        2.203,
        3.205,
        4.198,
    ]
    assert column(["12000", "22000", "32000", "42000"]).frame["x"].to_pylist() == [12000, 22000, 32000, 42000]
