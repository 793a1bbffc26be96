"""Imputation beside mice, `IterativeImputer` and a random forest.

python benchmarks/imputation.py [regressions] [fills] [coverage]    prints how honest draws and fills are
"""

import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from groups import DATA, print_row
from harness import Row, best, clusters, peer_best
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import latentia

MICE = """
folder <- commandArgs(TRUE)[1]
table <- read.csv(file.path(folder, "in.csv"), stringsAsFactors=TRUE, na.strings="")
time <- system.time(drawn <- mice::mice(table, m=as.integer(commandArgs(TRUE)[2]), printFlag=FALSE, seed=1))
write.csv(mice::complete(drawn, "long"), file.path(folder, "out.csv"), row.names=FALSE)
cat(time[["elapsed"]])
"""
HAS_R = shutil.which("Rscript") is not None
MOST_ROWS, N_DRAWS, N_TRIALS = 3000, 20, 5

# The file, the analysis, the two columns that get blanks, and the one that their chance rises with.
REGRESSIONS = [
    ("messy/ess_norway.csv", "imwbcnt ~ imueclt + imbgeco + lrscale", ["imwbcnt", "imueclt"], "imbgeco"),
    ("messy/cps_wages.csv", "np.log(wage) ~ education + age + gender + union", ["wage", "education"], "age"),
    (
        "penguins.csv",
        "body_mass_g ~ flipper_length_mm + sex + species",
        ["body_mass_g", "sex"],
        "bill_length_mm",
    ),
    ("biochemists.csv", "art ~ female + married + kid5 + phd + ment", ["art", "ment"], "phd"),
    ("affairs.csv", "affairs ~ age + yearsmarried + religiousness + rating", ["affairs", "rating"], "age"),
    ("messy/titanic.csv", "survived ~ pclass + sex + age + sibsp", ["age", "sex"], "pclass"),
    ("messy/credit.csv.gz", "Amount ~ Price + Income + Seniority + Time", ["Amount", "Income"], "Age"),
    ("messy/diamonds.csv.gz", "np.log(price) ~ np.log(carat) + depth", ["price", "carat"], "table"),
    ("messy/diamonds.csv.gz", "price ~ carat + depth", ["price", "depth"], "carat"),
]
# Columns that say again what another does would give the blanks away.
RECODINGS = {
    "titanic": ["class", "who", "adult_male", "deck", "embark_town", "alive", "alone"],
    "diamonds": ["x", "y", "z"],
}
FILLED = [
    *(
        f"groups/{name}.csv"
        for name in ("athletes", "biopsies", "bodies", "glass", "hawks", "iris", "olive_oils", "vehicles")
    ),
    "penguins.csv",
    "messy/cps_wages.csv",
    "messy/ess_norway.csv",
    "messy/credit.csv.gz",
]


def name_of(path):
    return Path(path).name.partition(".")[0]


def complete_table(path):
    table = (
        pd.read_csv(DATA / path)
        .drop(columns=["group", *RECODINGS.get(name_of(path), [])], errors="ignore")
        .dropna()
    )
    return table.sample(min(len(table), MOST_ROWS), random_state=0).reset_index(drop=True)


def with_blanks(table, columns, cause, rng):
    """About 30% of each column, with a chance from 6% to 68%."""
    chance = expit(3.5 * table[cause].rank(pct=True) - 2.75)
    return table.assign(**{name: table[name].mask(rng.random(len(table)) < chance) for name in columns})


def our_draws(table, n_draws=N_DRAWS):
    return latentia.Imputer(random_state=0).fit(table).draw(table, n_draws)


def mice(table, n_draws=N_DRAWS):
    """Its completed tables with the default settings, and its time."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder) / "in.csv", index=False)
        done = subprocess.run(
            ["Rscript", "-e", MICE, folder, str(n_draws)], capture_output=True, check=True, text=True
        )
        return [own for _, own in pd.read_csv(Path(folder) / "out.csv").groupby(".imp")], float(done.stdout)


def analysed(formula, table):
    is_binary = formula.partition(" ")[0] in ("survived", "event")
    return smf.logit(formula, table).fit(disp=0) if is_binary else smf.ols(formula, table).fit()


def regressions():
    methods = {"latentia": our_draws} | ({"mice": lambda table: mice(table)[0]} if HAS_R else {})
    print_row("Table", "Analysis", *methods)
    for path, formula, columns, cause in REGRESSIONS:
        table, cells = complete_table(path), []
        complete = analysed(formula, table)
        for method in methods.values():
            gapped = (
                with_blanks(table, columns, cause, np.random.default_rng(seed)) for seed in range(N_TRIALS)
            )
            pooled = [latentia.pool([analysed(formula, own) for own in method(trial)]) for trial in gapped]
            bias = (sum(own.estimate for own in pooled) / N_TRIALS - complete.params) / complete.bse
            covered = np.mean([complete.params.between(own.low, own.high) for own in pooled])
            cells.append(f"{bias.abs().max():.1f} ({covered:.0%})")
        print_row(name_of(path), f"`{formula}`", *cells)


def iterated(table, **options):
    numbers = pd.get_dummies(table).astype(float)
    return IterativeImputer(**options, random_state=0).set_output(transform="pandas").fit_transform(numbers)


def fills():
    methods = {
        "latentia": latentia.Imputer(random_state=0).fit_transform,
        "`IterativeImputer`": iterated,
        "Random forest": lambda table: iterated(
            table,
            estimator=RandomForestRegressor(40, max_features=1 / 3, random_state=0),
            max_iter=3,
            skip_complete=True,
        ),
    }
    print_row("Table", *methods)
    for path in FILLED:
        table = complete_table(path)
        numbers = table.select_dtypes("number").loc[:, lambda own: own.nunique() > 2].astype(float)
        errors = []
        for seed in range(3):
            is_blank = np.random.default_rng(seed).random(numbers.shape) < 0.15
            gapped = table.assign(**numbers.mask(is_blank))
            scaled = (
                (method(gapped)[numbers.columns] - numbers) / numbers.std() for method in methods.values()
            )
            errors.append([np.sqrt(np.nanmean(own.to_numpy()[is_blank] ** 2)) for own in scaled])
        print_row(name_of(path), *(f"{error:.3f}" for error in np.mean(errors, axis=0)))


SIMULATIONS = {
    "Linear": ("y ~ treated + x + z", {"treated": 0.8, "x": 0.5, "z": 0.3}),
    "Logistic": ("event ~ treated + x + z", {"treated": 0.8, "x": 1.0, "z": 0.5}),
    "A slope that differs by treatment": (
        "y ~ treated * x + z",
        {"treated": 0.8, "x": 0.5, "z": 0.3, "treated:x": 0.6},
    ),
    "A product of two measurements": (
        "y ~ treated + x * z",
        {"treated": 0.8, "x": 0.5, "z": 0.3, "x:z": 0.4},
    ),
    "A square": ("y ~ treated + x + z + I(x ** 2)", {"treated": 0.8, "x": 0.5, "z": 0.3, "I(x ** 2)": 0.5}),
    "A weak product": ("y ~ treated + x * z", {"treated": 0.8, "x": 0.5, "z": 0.3, "x:z": 0.1}),
}


def simulated(formula, effects, rng, n_rows=1000):
    x, treated, outcome = rng.normal(size=n_rows), rng.integers(0, 2, n_rows), formula.partition(" ")[0]
    z = 0.4 * x + rng.normal(size=n_rows)
    terms = {"treated": treated, "x": x, "z": z, "treated:x": treated * x, "x:z": x * z, "I(x ** 2)": x**2}
    mean = sum(effect * terms[name] for name, effect in effects.items())
    values = (
        1.0 * (rng.random(n_rows) < expit(mean - 0.5))
        if outcome == "event"
        else mean + rng.normal(size=n_rows)
    )
    return with_blanks(
        pd.DataFrame({outcome: values, "treated": treated, "x": x, "z": z}), [outcome, "x"], "z", rng
    )


def coverage(n_tables=300):
    print_row("Model", "Coverage of each slope")
    for name, (formula, effects) in SIMULATIONS.items():
        truth, covered = pd.Series(effects), []
        for seed in range(n_tables):
            drawn = our_draws(simulated(formula, effects, np.random.default_rng(seed)), 10)
            pooled = latentia.pool([analysed(formula, own) for own in drawn]).loc[truth.index]
            covered.append(truth.between(pooled.low, pooled.high))
        print_row(
            name, ", ".join(f"`{term}` {share:.1%}" for term, share in pd.DataFrame(covered).mean().items())
        )


def imputation():
    rng, X = np.random.default_rng(1), clusters(50_000, 10, 4, 2)
    wide = rng.normal(size=(2000, 8)) @ rng.normal(size=(8, 100)) / 3 + rng.normal(size=(2000, 100)) / 2
    for whole in (X, wide, X[:1000]):
        gapped = pd.DataFrame(np.where(rng.random(whole.shape) < 0.1, np.nan, whole)).add_prefix("x")
        ours, peer = latentia.Imputer(random_state=0), IterativeImputer(random_state=0)
        times = [
            timer(lambda own=own, table=gapped: own.fit_transform(table), 2)
            for timer, own in ((best, ours), (peer_best, peer))
        ]
        errors = [np.std(np.asarray(own.transform(gapped)) - whole) for own in (ours, peer)]
        shape = f"{len(whole):,} x {whole.shape[1]}"
        yield Row(
            f"Fills, {shape}", times[0], "`IterativeImputer`", times[1], 2, errors[0] <= 1.01 * errors[1]
        )
        if HAS_R and whole is not wide:
            spread = np.std(our_draws(gapped, 1)[0].to_numpy() - whole)
            yield Row(
                f"Fit and 20 draws, {shape}",
                best(lambda table=gapped: our_draws(table), 1),
                "mice",
                mice(gapped)[1],
                10,
                spread < 1.5 * errors[0],
            )


GROUPS = [imputation]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (regressions, fills, coverage):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
