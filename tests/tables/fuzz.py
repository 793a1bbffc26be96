"""Fuzz the reader and the writer with Atheris: `python tests/tables/fuzz.py -max_total_time=600`.

Any text must be read and written back, or refused in one line.
"""

import csv
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["latentia"]):
    from latentia.core.errors import InputError
    from latentia.tables import read_table, write_table
    from latentia.tables.formulas import guarded
    from latentia.tables.output import for_format

#: Most bytes stand for a whole cell or separator, since no mutation would come upon these by chance.
CELLS = """
NA n/a - ? None -999 99 1,5 1.234 1,234 3+ <5 1-2 12:05 1:02:03 01.2015 2000Q1 Jan-10 13/01/68 01/02/69
2024-02-30 2024-W53 T10:00Z 0000 9999 inf nan 1e999 Total Mean kg (m) a b yes Yes. EU
é e\u0308 \u0663 \uff11 ² \0 { \\E \ufeff
"""
MARKS = ",,,,;;\t\t||  \n\n\n\n\r\"\"''0123456789.-+:/%$(#=e"
TOKENS = [*MARKS, *CELLS.split(), "sep=;\n", "1 days ", "Source: x", "\r\n"]
FOLDER = tempfile.TemporaryDirectory()


def check(data):
    source, output = Path(FOLDER.name, "in"), Path(FOLDER.name, "out.csv")
    is_raw = data[:1] >= b"\xe0"
    source.write_bytes(data[1:] if is_raw else "".join(TOKENS[byte % len(TOKENS)] for byte in data).encode())
    try:
        table = read_table(source, missing=["-999", "a"] if len(data) % 5 == 0 else [])
    except InputError as error:
        if "\n" in str(error) or str(source) not in str(error):
            raise
        return
    assert table.values.shape == table.original.shape == (len(table.lines), len(table.spellers))
    write_table([table.original], str(output))
    if table.is_untyped:
        with output.open(encoding="utf-8-sig", newline="") as file:
            _, *rows = (row or [""] for row in csv.reader(file))
        expected = [[cell or "" for cell in guarded(cells).to_pylist()] for cells in table.original.columns]
        assert [list(cells) for cells in zip(*rows, strict=True)] == expected
    for suffix in (".parquet", ".xlsx"):
        assert for_format(table, suffix).shape == table.values.shape


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    warnings.simplefilter("error", RuntimeWarning)
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
