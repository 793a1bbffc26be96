"""Run latentia beside its peers, check the answers, and print the ratios against the targets.

python benchmarks/run.py            everything
python benchmarks/run.py hmm small  only these groups
"""

import importlib
import sys
import warnings

from harness import HEADER

MODULES = [
    "iterations",
    "sequences",
    "answers",
    "groups",
    "topics",
    "images",
    "video",
    "shapes",
    "tables",
    "imputation",
    "covariates",
    "files",
    "scale",
]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    groups = {group.__name__: group for name in MODULES for group in importlib.import_module(name).GROUPS}
    if unknown := set(sys.argv[1:]) - set(groups):
        sys.exit(f"No group {unknown.pop()}. The groups are {', '.join(groups)}")
    all_agree = True
    print(HEADER)
    for name in sys.argv[1:] or groups:
        for row in groups[name]():
            print(row, flush=True)
            all_agree &= row.agrees
    sys.exit(not all_agree)
