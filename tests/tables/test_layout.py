from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from support import CLEAN, VALUES

from latentia.core.errors import InputError
from latentia.tables import delimited, read_table
from latentia.tables.index import index_names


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


def test_lines_count_breaks_inside_cells(read):
    table = read('a,b\n"two\nlines",1\nz,2\n')
    assert table.frame["a"].to_pylist() == ["two\nlines", "z"]
    assert list(table.lines) == [2, 4]


PEOPLE = pd.DataFrame(
    {
        "sex": ["male", "female", "female"] * 10,
        "town": ["Oslo", "Bergen"] * 15,
        "age": np.arange(20, 50),
        "height": 150.5 + np.arange(30) * 7 % 40,
    }
)
ROWS = PEOPLE.to_csv(index=False, header=False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("age height\n30 150\n41 172\n", {"age": [30, 41], "height": [150, 172]}),
        ("30 150\n41 172\n", {"x0": [30, 41], "x1": [150, 172]}),
        ("Survey\n\nage height\n30 150\n41 172\n", {"age": [30, 41], "height": [150, 172]}),
        ("name age\nAnn 30\nBo NA\nCy 7\n", {"name": ["Ann", "Bo", "Cy"], "age": [30, None, 7]}),
        ("# Run 7\n# a b\n1 2\n3 4\n", {"a": [1, 3], "b": [2, 4]}),
        ("# Run 7\n1 2 9\n3 4 8\n", {"x0": [1, 3], "x1": [2, 4], "x2": [9, 8]}),
        ("  a     b \n  1.5  -2 \n 10    3e2\n", {"a": [1.5, 10], "b": [-2, 300]}),
        ("a b\n1,5 2,25\n3,5 4\n", {"a": [1.5, 3.5], "b": [2.25, 4]}),
        ('"a" "b c"\n"1" 5 "x, y"\n"2" 6 "z"\n', {"x0": [1, 2], "a": [5, 6], "b c": ["x, y", "z"]}),
        ('"a" "b"\n"p" "q"\n"r" "s"\n', {"a": ["p", "r"], "b": ["q", "s"]}),
        ('"a"\n"1" 150\n"2" 160\n', {"x0": [1, 2], "a": [150, 160]}),
        ("a b\n1 5 0.5\n2 6 0.7\n", {"x0": [1, 2], "a": [5, 6], "b": [0.5, 0.7]}),
        ("a\tb\nTP53\t5\t1\nEGFR\t6\t2\n", {"x0": ["TP53", "EGFR"], "a": [5, 6], "b": [1, 2]}),
        (
            "hue size\n" + "red big\nblue small\n" * 5,
            {"hue": ["red", "blue"] * 5, "size": ["big", "small"] * 5},
        ),
        # One column, whose cells have spaces.
        ("income\n30 150\n41 172\n", {"income": [30150, 41172]}),
        ("net income\n30 150\n950\n800\n1 200\n", {"net income": [30150, 950, 800, 1200]}),
        ("full name\nAnn Lee\nBo Chan\n", {"full name": ["Ann Lee", "Bo Chan"]}),
        ("address\n12 Main St\n14 Oak Ave\n", {"address": ["12 Main St", "14 Oak Ave"]}),
        ("sale date\n2024-01-02 10:00\n", {"sale date": [datetime(2024, 1, 2, 10)]}),
        ("first name,age\nAnn Lee,30\nBo Chan,4\n", {"first name": ["Ann Lee", "Bo Chan"], "age": [30, 4]}),
    ],
)
def test_spaces_separate_columns_only_where_they_must(read, text, expected):
    assert read(text).frame.to_pydict() == expected


@pytest.mark.parametrize(
    ("top", "names"),
    [
        (
            'Q1,Q2,Q3,Q4\nYour sex,Where?,How old?,Height in 2024 (cm)\n"{""Id"":1}","{""Id"":2}",{a},{b}\n',
            ["Q1", "Q2", "Q3", "Q4"],
        ),
        ("sex,town,age,height\nsex,town,age,height\n", list(PEOPLE)),
        ("sex,town,age,height\nm/f,name,years,cm\n", list(PEOPLE)),
        (
            "Sex?,Town?,Body,\nResponse,Response,age,height\n",
            ["Sex? Response", "Town? Response", "Body age", "Body height"],
        ),
        ("who,who,body,body\nsex,town,age,height\n", ["who sex", "who town", "body age", "body height"]),
        ("sex,town,Body,\n,,age,height\n", ["sex", "town", "Body age", "Body height"]),
        (",,Body,\nsex,town,age,height\n", list(PEOPLE)),
    ],
)
def test_a_header_may_have_several_rows(read, top, names):
    table = read(top + ROWS)
    assert table.frame.to_pydict() == dict(zip(names, PEOPLE.to_dict("list").values(), strict=True))
    assert not table.problems


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("index_name", [None, "id"])
@pytest.mark.parametrize(
    ("columns", "level_names"),
    [
        ([("a", "mean"), ("a", "sd"), ("b", "mean")], None),
        ([("a", 0), ("a", 1), ("b", 0)], None),
        ([("a", 2020), ("a", 2021), ("b", 2020)], [None, "year"]),
        ([(2020, "mean"), (2020, "sd"), (2021, "mean")], None),
    ],
)
def test_pandas_headers_of_two_levels(tmp_path, suffix, index_name, columns, level_names):
    values = np.random.default_rng(0).normal(size=(20, 3)).round(3)
    index = pd.Index(np.arange(20) * 3, name=index_name)
    frame = pd.DataFrame(values, index, pd.MultiIndex.from_tuples(columns, names=level_names))
    path = tmp_path / f"t{suffix}"
    frame.to_csv(path) if suffix == ".csv" else frame.to_excel(path, engine="xlsxwriter")
    read = read_table(path).frame
    assert read.column_names[1:] == [f"{upper} {lower}" for upper, lower in columns]
    assert np.array_equal(np.column_stack(read.columns), np.c_[index, values])
    assert index_names(read.schema) == {read.column_names[0]}


def test_questions_above_nothing_but_words(read):
    words = PEOPLE[["sex", "town"]]
    table = read("Q1,Q2\nWhat is your sex?,Where do you live?\n" + words.to_csv(index=False, header=False))
    assert table.frame.to_pydict() == {"Q1": list(words.sex), "Q2": list(words.town)}


@pytest.mark.parametrize("first", ["other,Tromsø,19,150", "other,Oslo,,", "male,Oslo,absent,absent"])
def test_an_odd_first_row_is_still_data(read, first):
    assert len(read(f"sex,town,age,height\n{first}\n{ROWS}").frame) == 31


@pytest.mark.parametrize("columns", [["sex", "town"], ["town"]])
def test_words_without_a_header_keep_their_first_row(read, columns):
    table = read(PEOPLE[columns].to_csv(index=False, header=False))
    assert list(table.frame.to_pydict().values()) == list(PEOPLE[columns].to_dict("list").values())
    assert read(PEOPLE[columns].to_csv(index=False)).frame.column_names == columns


def test_words_beside_a_name_are_faulty_data_and_no_header(read):
    table = read("name,a,b\nAnn,absent,sick\nBo,3,4\nCy,4,5\nDi,1,2\n")
    assert (len(table.frame), "--header" in table.problems["a"]) == (4, True)


def test_ticks_that_repeat_their_columns_name_leave_it_a_header(read):
    assert read("Email,Phone\n" + "Email,\n,Phone\nEmail,Phone\n" * 5).frame.column_names == [
        "Email",
        "Phone",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "male,Place\n" + "male,Oslo\nfemale,Bergen\n" * 10,
        "5.1,oops,1.4\n" + "4.9,3.0,1.5\n" * 10,
        "name,0.5,1.0,1.5\nAnn,5,6,1\nBo,3,4,2\n",
    ],
)
def test_a_first_row_that_may_be_either_is_asked_about(read, text):
    with pytest.raises(InputError, match=r"line 1: .* --header 1 or --header none"):
        read(text)
    n_lines = text.count("\n")
    assert (len(read(text, header=1).frame), len(read(text, header="none").frame)) == (n_lines - 1, n_lines)


def test_the_header_can_be_named(read):
    table = read("Title\na,a\n1,2\n5,6\n", header="2-3")
    assert (table.frame.to_pydict(), list(table.lines)) == ({"a 1": [5], "a 2": [6]}, [4])
    for header in (9, "2-1", "x"):
        with pytest.raises(InputError, match="--header"):
            read("a,b\n1,2\n", header=header)


@pytest.mark.parametrize(
    ("text", "index"),
    [
        (",a\n3,1.5\n9,2.5\n", {"x0"}),
        (",,a\n3,p,1.5\n9,q,2.5\n", {"x0", "x1"}),
        ("Unnamed: 0.1,Unnamed: 0,a\n3,4,1.5\n9,7,2.5\n", {"Unnamed: 0.1", "Unnamed: 0"}),
        ('"a"\n"3" 1.5\n"9" 2.5\n', {"x0"}),
        ("3,1.5\n9,2.5\n", set()),
    ],
)
def test_an_unnamed_first_column_is_an_index(read, text, index):
    assert index_names(read(text).frame.schema) == index


@pytest.mark.parametrize("block", [1, 7, 40])
def test_blocks_may_end_anywhere(read, monkeypatch, block):
    text = 'a,b,c\r\n1,"x\r\ny",2\r\n\r\n3,"q""",4\n  \n5,z\n6,7",8\r9,w,10\n'
    whole = read(text)
    monkeypatch.setattr("latentia.tables.delimited.BLOCK", block)
    parts = read(text)
    assert parts.original["b"].to_pylist() == ["x\r\ny", 'q"', "z", '7"', "w"]
    assert parts.original.equals(whole.original)
    assert list(parts.lines) == list(whole.lines) == [2, 5, 7, 8, 9]


def test_an_irregular_line_slows_only_its_own_block(read, monkeypatch):
    slow_rows, gather = [], delimited.gather

    def counted(rows, *rest):
        rows = list(rows)
        slow_rows.extend(rows)
        return gather(rows, *rest)

    monkeypatch.setattr(delimited, "gather", counted)
    monkeypatch.setattr(delimited, "BLOCK", 600)
    rows = "1.5,2\n" * 1000
    assert read(f"a,b\n{rows}\n{rows}").lines[1000] == 1003
    assert not slow_rows
    assert len(read(f"a,b\n{rows}  \n{rows}").frame) == 2000
    assert 0 < len(slow_rows) <= 102


@pytest.mark.parametrize("options", [{}, {"sep": " ", "index_label": False, "quoting": 2}])
@pytest.mark.parametrize(
    "frame",
    [
        PEOPLE[["sex", "town"]],
        PEOPLE.height.rename(0).to_frame(),
        PEOPLE[["age", "height"]].set_axis([1, 2], axis=1),
    ],
)
def test_any_header_above_an_unnamed_index_is_one(read, frame, options):
    frame = frame[1:].rename(columns=str)
    found = read(frame.to_csv(**options)).frame
    assert (found.drop_columns("x0").to_pydict(), index_names(found.schema)) == (
        frame.to_dict("list"),
        {"x0"},
    )


def test_a_column_may_be_named_as_one_of_its_levels(read):
    rows = "".join(f"{kind},see you at {hour}\n" for hour, kind in enumerate(["ham", "spam"] * 10))
    assert read("spam,text\n" + rows).frame.column_names == ["spam", "text"]


def test_a_second_row_of_rare_levels_is_asked_about(read):
    text = "country,job,plan\nPeru,chef,gold\n" + "US,nurse,free\nUK,clerk,pro\n" * 15
    with pytest.raises(InputError, match=r"line 2: .* --header 1-2 or --header 1"):
        read(text)
    ids = ",".join(f'"{{""ImportId"":""QID{number}""}}"' for number in range(3))
    assert len(read(text.replace("gold", f"gold\n{ids}")).frame) == 30


@pytest.mark.parametrize(
    "text",
    [
        "text,stars\nfine,2\ngood,4\nTotal waste of money,3\n",
        "a,b\nND,ND\n1,2\n3,4\n",
        "a,b\n-,-\n1,-\n-,4\n",
    ],
)
def test_rows_that_only_resemble_totals_or_units_stay(read, text):
    assert len(read(text).frame) == 3


def test_a_word_and_a_number_may_be_one_cell(read):
    assert read("room label\n" + "Room 1\nRoom 2\n" * 3).frame.column_names == ["room label"]
    assert "sep=;" in read("net income\n30 150\n41 172\n").notes[0]
    assert read("sep=;\nnet income\n30 150\n41 172\n").frame.to_pydict() == {"net income": [30150, 41172]}


@pytest.mark.parametrize("n_rows", [3, 60])
@pytest.mark.parametrize("place", range(3))
def test_a_blank_between_spaces_never_shifts_a_row(read, n_rows, place):
    frame = pd.DataFrame(np.random.default_rng(0).random((n_rows, 3)), columns=list("abc"))
    frame.iloc[-2, place] = np.nan
    with pytest.raises(InputError, match=f"line {n_rows} has 2 of 3 cells"):
        read(frame.to_string(index=False, na_rep=""))
    np.testing.assert_allclose(read(frame.to_string(index=False)).frame.to_pandas(), frame, atol=1e-6)


SPACED = "invest income cons\n180 451 415\n179 465 421\n185 485 434\n192 493 448\n"


@pytest.mark.parametrize(
    "title",
    ["Quarterly data", "West German data, 1960 to 1982", "# measured in spring", "Data\n\nfrom the bank too"],
)
def test_a_title_above_spaced_columns_is_skipped(read, title):
    assert read(f"{title}\n{SPACED}").frame.equals(read(SPACED).frame)


def test_a_title_with_a_word_for_each_spaced_column_is_asked_about(read):
    with pytest.raises(InputError, match="--header 2 or --header 1-2"):
        read(f"West German data\n{SPACED}")
    assert read(f"West German data\n{SPACED}", header=2).frame.equals(read(SPACED).frame)
    assert read(SPACED.replace("\n", "\n(DM) (DM) (DM)\n", 1)).frame.equals(read(SPACED).frame)
