"""The reader's time and memory on a 200 MB CSV, whole and with irregular lines."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row

# Each reader runs in a process of its own, and prints its seconds, its peak in MB and a column's sum.
MEASURED = """
import sys, time, {module}
start = time.perf_counter()
table = {read}(sys.argv[1])
seconds = time.perf_counter() - start
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print(seconds, int(peak) / 1024, table{column}.to_numpy().sum())
"""
OURS = MEASURED.format(module="latentia.tables", read="latentia.tables.read_table", column=".frame['c0']")
PANDAS = MEASURED.format(module="pandas", read="pandas.read_csv", column="['c0']")


def measure(script, path):
    runs = [subprocess.check_output([sys.executable, "-c", script, path], text=True) for _ in range(3)]
    return min(tuple(map(float, run.split())) for run in runs)


def reading():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(50, 10, (2_900_000, 8)).round(4)).add_prefix("c")
    text = frame.assign(kind=rng.choice(["north", "south", "east"], len(frame))).to_csv(index=False)
    middle = text.index("\n", len(text) // 2) + 1
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        path.write_text(text)
        (seconds, peak, total), theirs = measure(OURS, path), measure(PANDAS, path)
        yield Row("Reading a CSV of 200 MB", seconds, "pandas", theirs[0], 2, np.isclose(total, theirs[2]))
        for name, line in (("a blank line", "\n"), ("a line of spaces", "  \n")):
            path.write_text(text[:middle] + line + text[middle:])
            found = measure(OURS, path)
            yield Row(f"The same with {name}", found[0], "without it", seconds, 0.8, found[2] == total)
            yield Row("Its peak memory", found[1], "without it", peak, 0.8, True, "MB")


GROUPS = [reading]
