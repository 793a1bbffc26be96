import numpy as np
import pytest
from support import CLEAN

from latentia.core.errors import FitWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::latentia.FitWarning")
SMALL = np.random.default_rng(0).uniform(0.5, 9, 50).round(2).tolist()
SCALE = list(range(11)) * 3


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (SMALL, [-999]),
        (SMALL, [9999]),
        (SMALL, [-99.9, 999.9]),
        ([value * 1e4 for value in SMALL], [-99]),
        ([value - 5 for value in SMALL], [-9999]),
        ([1, 2, 3, 4, 5], [-999, 999]),
        ([1] * 5, [-99]),
        (SCALE, [77, 88, 99]),
        (SCALE, [-9, -9, -8, -8]),
        (list(range(18, 60)), [-1, -1]),
    ],
)
def test_a_suspected_code_is_asked_about_and_either_answer_settles_it(column, values, codes):
    cells, listed = values + codes, list(dict.fromkeys(codes))
    with pytest.warns(FitWarning, match="may stand for a missing value"):
        problem = column(cells).problems["x"]
    assert f"line {len(values) + 2}, column 'x': '{codes[0]}'" in problem
    assert f"--missing {','.join(map(str, listed))} " in problem
    blanked, kept = column(cells, missing=listed), column(cells, not_missing=listed)
    assert (blanked.frame["x"].to_pylist(), blanked.problems) == (values + [None] * len(codes), {})
    assert (kept.frame["x"].to_pylist(), kept.problems) == (cells, {})
    assert blanked.original["x"].to_pylist() == list(map(str, cells))


@pytest.mark.parametrize(
    "values",
    [
        list(range(18, 100)),
        [-1, 0, 1] * 9,
        [-1, 1] * 9,
        [-3, -2, -1, 1, 2, 3] * 9,
        [-9, -4, 0, 2, 7, -9],
        [9.99, 19.99, 4.99, 99.99],
        [9, 19, 29, 199, 999],
        [1, 2, 3, 4, 5, 9],
        [0, 99] * 5,
    ],
)
def test_ordinary_values_are_not_suspected(column, values):
    assert not column(values).problems


def test_codes_match_by_value_and_by_column(read):
    table = read("a;b;c\n99;99;Refused\n-999,0;98;yes\n3,5;97;no\n", missing=["a=99", "-999", "refused"])
    assert table.frame.to_pydict() == {"a": [None, None, 3.5], "b": [99, 98, 97], "c": [None, "yes", "no"]}
    with pytest.raises(InputError, match="--missing d=1 names a column"):
        read(CLEAN, missing=["d=1"])


@pytest.mark.parametrize(
    ("words", "marker", "number", "verdict"),
    [
        (["male", "female"], "NA", "NA", "blank"),
        (["yes", "no"], "?", "?", "blank"),
        (["NY", "CA"], "NA", "NA", "blank"),
        (["male", "female"], "#N/A", "1", "blank"),
        (["1", "2", "3+"], "NA", "1", "blank"),
        (["FR", "ZA"], "NA", "1", "level"),
        (["EU", "APAC"], "NA", "NA", "level"),
        (["Mg", "Ca", "K"], "Na", "1", "level"),
        (["+", "++"], "-", "1", "level"),
        (["Mild", "Severe"], "None", "None", "level"),
        (["male", "female"], "NA", "1", "ask"),
        (["M", "F"], "NA", "", "ask"),
        (["YES", "NO"], "NA", "1", "ask"),
        (["yes", "no"], "?", "NA", "ask"),
        (["yes", "no"], "-99", "1", "ask"),
    ],
)
def test_a_marker_among_words(read, words, marker, number, verdict):
    text = "word,size\n" + "".join(f"{word},2\n" for word in words * 3) + f"{marker},3\n{words[0]},{number}\n"
    table = read(text)
    assert table.frame["word"][-2].as_py() == (None if verdict == "blank" else marker)
    assert list(table.problems) == ["word"] * (verdict == "ask")
    if verdict == "ask":
        assert f"'{marker}' may stand for a missing value" in table.problems["word"]
        assert read(text, missing=[marker]).frame["word"].null_count == 1
        assert not read(text, not_missing=[marker]).problems


def test_r_quotes_its_words_and_not_its_blanks(read):
    text = '"sex","size"\n"male",1\n"female",2\n{},3\n'
    assert read(text.format("NA")).frame["sex"].to_pylist() == ["male", "female", None]
    assert "sex" in read(text.format('"NA"')).problems
