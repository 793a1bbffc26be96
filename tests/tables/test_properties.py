"""Random tables, saved in random ways, read as they were made."""

import csv
import io

import numpy as np
import pytest

from latentia.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::latentia.FitWarning")
WORDS = {
    "utf-8": ["Zoë", "北京", "да", "red fox"],
    "utf-8-sig": ["Zoë", "Oslo", "a;b", 'say "hi"'],
    "utf-16": ["Zoë", "北京", "x, y"],
    "cp1252": ["München", "Besançon", "São Paulo"],
    "cp1250": ["Łódź", "Gdańsk", "Wrocław"],
    "cp1251": ["Москва", "Казань", "Пермь"],
    "gb18030": ["北京", "上海", "广州"],
    "big5": ["台北", "高雄", "新竹"],
    "cp949": ["서울", "부산", "대구"],
}


def spelled(value, decimal, thousands, form):
    digits = f"{abs(value):,.2f}".translate({ord("."): decimal, ord(","): thousands})
    positive, negative = form
    return (negative if value < 0 else positive).format(digits)


def saved_table(rng):
    """The bytes of a file, and the columns that it holds."""

    def pick(*options):
        return options[rng.integers(len(options))]

    encoding, separator, n_rows = pick(*WORDS), pick(*",;\t| "), rng.integers(12, 60)
    decimal, thousands = pick((".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", " "))
    blank = pick("NA", "n/a", "#N/A", "?") if separator == " " else pick("", "NA", "n/a", "-", "NULL")
    columns, cells = {}, {}
    for name in rng.permutation(["amount", "rate", "count", "town"])[: rng.integers(3, 5)].tolist():
        if name == "town":
            columns[name] = cells[name] = rng.permutation(np.resize(WORDS[encoding], n_rows)).tolist()
            continue
        values = (
            rng.integers(500, size=n_rows)
            if name == "count"
            else rng.normal(0, pick(5, 5e4), n_rows).round(2)
        )
        form = pick(("{}", "-{}"), ("{}", "({})"), ("{}", "{}-"), ("${}", "-${}"), ("{}%", "-{}%"))
        columns[name] = [
            None if rng.random() < 0.05 and row and name == "rate" else v
            for row, v in enumerate(values.tolist())
        ]
        cells[name] = [
            blank
            if value is None
            else str(value)
            if name == "count"
            else spelled(value, decimal, thousands, form)
            for value in columns[name]
        ]
    rows = [list(row) for row in zip(*cells.values(), strict=True)]
    if rng.random() < 0.3:
        rows.insert(rng.integers(1, len(rows)), [])
    units = ["" if name == "town" else "kg" for name in cells]
    top = pick(
        [list(cells)], [["Report"], [], list(cells)], [list(cells), [f"Your {name}?" for name in cells]], []
    )
    if separator != " " and rng.random() < 0.2:
        top = [list(cells), units]
    text = io.StringIO()
    quoting = pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    csv.writer(text, delimiter=separator, lineterminator=pick("\n", "\r\n"), quoting=quoting).writerows(
        top + rows
    )
    names = list(cells) if top else [f"x{place}" for place in range(len(cells))]
    return text.getvalue().encode(encoding), dict(zip(names, columns.values(), strict=True))


@pytest.mark.parametrize("seed", range(10))
def test_a_table_reads_the_same_however_it_was_saved(read, seed):
    rng = np.random.default_rng(seed)
    for _ in range(30):
        content, expected = saved_table(rng)
        table = read(content)
        assert (table.frame.to_pydict(), table.problems) == (expected, {}), content[:300]


@pytest.mark.parametrize("seed", range(5))
def test_a_damaged_file_is_read_or_refused_in_one_line(read, seed):
    rng, refusals = np.random.default_rng(seed), []
    for _ in range(40):
        content = bytearray(saved_table(rng)[0][: rng.integers(1, 400)])
        for place in rng.integers(len(content), size=rng.integers(1, 9)):
            content[place] = rng.choice(list(b'",;\t \n\r-.:/09e\0\xff'))
        try:
            table = read(bytes(content))
            assert table.values.shape == table.original.shape == (len(table.lines), len(table.spellers))
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all("data.csv" in message and "\n" not in message for message in refusals)
