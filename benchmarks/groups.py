"""Known groups and business tables, with the defaults and an automatic K, beside the peers.

python benchmarks/groups.py    prints how well each method finds the known groups, and how stable segments are
"""

import shutil
import subprocess
import sys
import tempfile
import warnings
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, best, peer_best
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.mixture import GaussianMixture

import latentia

DATA = Path(__file__).parents[2] / "shared" / "data"
BUSINESS = ["cdnow_summary", "credit", "cdnow_customers", "titanic", "telco", "diamonds", "anes_items"]
MCLUST = "library(mclust); cat(Mclust(read.csv(commandArgs(TRUE)), verbose=FALSE)$classification)"


def messy(name):
    return pd.read_csv(next((DATA / "messy").glob(f"{name}.csv*"))).drop(
        columns="customer_id", errors="ignore"
    )


def filled(table):
    """As the peers need it: numbers only, and no blanks."""
    numbers = pd.get_dummies(table).astype(float)
    return numbers.fillna(numbers.median())


def standardized(table):
    numbers = filled(table)
    return ((numbers - numbers.mean()) / numbers.std()).to_numpy()


def ours(table, **options):
    return latentia.Mixture("auto", **{"random_state": 0} | options).fit(table).predict(table)


def by_bic(X):
    return min(
        (GaussianMixture(k, random_state=0).fit(X) for k in range(1, 10)), key=lambda own: own.bic(X)
    ).predict(X)


def by_silhouette(X):
    partitions = (KMeans(k, n_init=10, random_state=0).fit_predict(X) for k in range(2, 10))
    return max(partitions, key=lambda labels: silhouette_score(X, labels))


def mclust(table):
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        filled(table).to_csv(file.name, index=False)
        return subprocess.run(
            ["Rscript", "-e", MCLUST, file.name], capture_output=True, check=True, text=True
        ).stdout.split()


METHODS = {
    "latentia": ours,
    "with BIC": lambda table: ours(table, criterion="bic"),
    "scikit-learn, BIC": lambda table: by_bic(standardized(table)),
    "k-means, silhouette": lambda table: by_silhouette(standardized(table)),
} | ({"mclust": mclust} if shutil.which("Rscript") else {})


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def known_groups(folder):
    print_row("Table", "Groups", *METHODS)
    scores = []
    for path in sorted(folder.glob("*.csv*")):
        table = pd.read_csv(path)
        groups = table.pop("group")
        partitions = [method(table) for method in METHODS.values()]
        scores.append([adjusted_rand_score(groups, labels) for labels in partitions])
        cells = (
            f"{score:.2f} ({len(set(labels) - {-1})})"
            for score, labels in zip(scores[-1], partitions, strict=True)
        )
        print_row(path.name.partition(".")[0], groups.nunique(), *cells)
    print_row("Mean", "", *(f"{score:.2f}" for score in np.mean(scores, axis=0)))


def least_agreement(partitions):
    return f"{min(adjusted_rand_score(*pair) for pair in combinations(partitions, 2)):.2f}"


def business_tables():
    print_row("Table", "Rows", "Segments", "Three seeds", "Three draws of 80% of the rows (segments)")
    for name in BUSINESS:
        table = messy(name)
        seeds = [ours(table, random_state=seed) for seed in range(3)]
        models = [
            latentia.Mixture("auto").fit(table.sample(frac=0.8, random_state=seed)) for seed in range(3)
        ]
        counts = ", ".join(str(model.n_components_) for model in models)
        draws = f"{least_agreement([model.predict(table) for model in models])} ({counts})"
        print_row(name, f"{len(table):,}", len(set(seeds[0]) - {-1}), least_agreement(seeds), draws)


def segments():
    for name in ("cdnow_customers", "telco", "diamonds") if DATA.is_dir() else ():
        table = messy(name)
        yield Row(
            f'`Mixture("auto")`, {name}',
            best(lambda table=table: ours(table), 3),
            "scikit-learn, K=1 to 9",
            peer_best(lambda table=table: by_bic(standardized(table)), 1),
            2,
            2 <= len(set(ours(table))) <= 10,
        )


GROUPS = [segments]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    known_groups(Path(sys.argv[1]) if sys.argv[1:] else DATA / "groups")
    business_tables()
