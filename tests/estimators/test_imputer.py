"""Fills, intervals, draws and the summary."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import table, with_gaps

import latentia
from latentia import Imputer, pool

AIR = table("airquality.csv").iloc[:, :4].astype(float)


def correlated(n_rows, seed):
    return np.random.default_rng(seed).multivariate_normal(np.zeros(4), 0.4 * np.eye(4) + 0.6, n_rows)


def test_a_named_gaussian_fills_with_the_conditional_mean():
    imputer = Imputer(1, "gaussian", n_replicates=0).fit(AIR)
    mean, covariance = imputer.mixture_.means_[0], imputer.mixture_.covariances_[0]
    for row, filled in zip(AIR.to_numpy(), imputer.transform(AIR).to_numpy(), strict=True):
        seen = ~np.isnan(row)
        np.testing.assert_allclose(
            filled,
            mean + covariance[:, seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], (row - mean)[seen]),
        )
        assert (filled[seen] == row[seen]).all()


@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
@pytest.mark.parametrize("library", ["pandas", "nullable", "polars"])
def test_types_and_observed_cells_are_kept(library):
    frame = (
        table("penguins.csv")
        .astype({"island": "category", "bill_depth_mm": "float32"})
        .assign(tag=lambda f: "bird " + f.index.astype(str), same=2.5)
    )
    frame = frame.assign(
        big=(frame.body_mass_g > 4000).astype("boolean"), body_mass_g=frame.body_mass_g.astype("Int64")
    ).set_axis(frame.index * 2)
    frame.iloc[[5, 200], [1, 9, 10]] = None
    given = {"pandas": frame, "nullable": frame.convert_dtypes(), "polars": pl.from_pandas(frame)}[library]
    imputer = Imputer(3, n_replicates=3, random_state=0).fit(given)
    for filled in (imputer.transform(given), *imputer.draw(given, 2)):
        assert list(filled.dtypes) == list(given.dtypes)
        filled = filled.to_pandas().set_axis(frame.index) if library == "polars" else filled
        assert filled.notna().all(axis=None)
        assert ((filled.astype(object) == frame.astype(object)) | frame.isna()).all(axis=None)
    assert imputer.transform(given)["island"].to_list()[200] == "Biscoe"
    assert frame.isna().any(axis=None)


def test_clusters_inform_the_fill():
    rng = np.random.default_rng(0)
    x = rng.choice([-5, 0, 5], 600) + rng.normal(0, 0.5, 600)
    X = np.c_[x, np.where(np.abs(x) > 2.5, 10, 0) + rng.normal(0, 0.5, 600)]
    gapped = np.c_[x, with_gaps(X[:, 1], 0.2)]
    assert np.abs(Imputer(n_replicates=0, random_state=0).fit_transform(gapped) - X).max() < 2.5


@pytest.mark.parametrize("family", ["auto", "gaussian", "student"])
def test_intervals_cover_the_hidden_cells(family):
    X = correlated(500, 0)
    gapped = with_gaps(X, 0.25)
    low, high = Imputer(1, family, random_state=0).fit(gapped).intervals(gapped, 0.9)
    hidden = np.isnan(gapped)
    assert ((low < X) & (high > X))[hidden].mean() == pytest.approx(0.9, abs=0.035)
    assert (low == X)[~hidden].all()


@pytest.mark.parametrize(
    "family", ["gaussian", dict.fromkeys(range(4), "gaussian")], ids=["mixture", "linked"]
)
def test_pooled_intervals_for_a_mean_cover_95_percent(family):
    covered = []
    for seed in range(200):
        X = correlated(300, seed)
        X[X[:, 1] > 0, 0] = np.nan
        columns = [
            own[:, 0]
            for own in Imputer(1, family, n_replicates=8, criterion="bic", random_state=seed)
            .fit(X)
            .draw(X, 8)
        ]
        found = pool(np.mean(columns, axis=1), np.var(columns, axis=1, ddof=1) / 300, complete_freedom=299)
        covered.append(found.low < 0 < found.high)
    assert 0.915 <= np.mean(covered) <= 0.985


@pytest.mark.parametrize("family", ["auto", "gaussian"])
@pytest.mark.parametrize("is_loaded", [False, True])
def test_no_draw_reuses_parameters(family, is_loaded, tmp_path):
    """Were three refits reused, the means of 60 draws would vary as three values do."""
    X = correlated(3000, 0)[:, :2]
    X[40:, 0] = np.nan
    imputer = Imputer(1, family, n_replicates=3, random_state=0).fit(X)
    if is_loaded:
        imputer.save(tmp_path / "imputer")
        imputer = latentia.load(tmp_path / "imputer")
    means = np.sort([own[:, 0].mean() for own in imputer.draw(X, 60)])
    assert means.std() == pytest.approx(0.8 / np.sqrt(40), rel=0.35)
    assert np.median(np.diff(means)) > 0.003


def test_draws_for_new_rows_carry_the_training_rows_uncertainty():
    X = correlated(400, 0)[:, :2]
    X[100:, 0] = np.nan
    new = np.c_[np.full(3000, np.nan), correlated(3000, 1)[:, 1]]
    means = [own[:, 0].mean() for own in Imputer(1, random_state=0).fit(X).draw(new, 100)]
    assert np.std(means) == pytest.approx(0.8 / np.sqrt(100), rel=0.3)


def test_a_saved_or_pickled_imputer_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for n_rows in (500, 20_000):
        imputer = Imputer(1, random_state=0).fit(X := with_gaps(correlated(n_rows, 0), 0.1))
        imputer.draw(X, 1)
        imputer.save(tmp_path / "imputer")
        sizes.append([(tmp_path / "imputer").stat().st_size, len(pickle.dumps(imputer))])
    assert (np.divide(*sizes[::-1]) < 1.5).all()


def test_the_summary_shows_blanks_and_fills():
    imputer = Imputer(random_state=0).fit(AIR)
    lines = [line.split() for line in imputer.summary().splitlines()]
    fills = imputer.transform(AIR).Ozone[AIR.Ozone.isna()]
    assert " ".join(lines[1]) == "153 rows, with 44 blanks in 2 columns and 42 rows."
    assert f"Ozone 37 24.2% 42 ± 33 {fills.mean():.0f} ± {fills.std(ddof=0):.0f}".split() in lines
    assert ["72.5%", "(none)"] in lines
    assert ["1.3%", "Ozone,", "Solar.R"] in lines


@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_a_total_is_filled_from_its_parts_and_an_unseen_level_is_left():
    frame = pd.DataFrame(correlated(100, 0)[:, :2], columns=["a", "b"]).assign(
        total=lambda f: f.a + f.b, kind=list("xyzz") * 25
    )
    filled = Imputer(1, n_replicates=0).fit(frame).transform(frame[:1].assign(total=np.nan, kind="new"))
    assert (filled.total[0], filled.kind[0]) == (pytest.approx(frame.total[0]), "new")


def test_saved_and_loaded_draws_the_same(tmp_path):
    imputer = Imputer(2, n_replicates=4, random_state=0).fit(AIR)
    imputer.save(tmp_path / "imputer")
    pd.testing.assert_frame_equal(
        latentia.load(tmp_path / "imputer").draw(AIR, 2)[1], imputer.draw(AIR, 2)[1]
    )


@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_a_part_is_solved_from_its_total_and_a_tick_box_is_left_blank():
    frame = pd.DataFrame(correlated(100, 0)[:, :2], columns=["a", "b"])
    frame = frame.assign(total=frame.a + frame.b, tick=np.where(frame.a > 1, "yes", None))
    filled = Imputer(1, n_replicates=0).fit_transform(frame.assign(a=frame.a.mask(frame.index < 30)))
    np.testing.assert_allclose(filled.a, frame.a)
    assert filled.tick.isna().equals(frame.tick.isna())


@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_reordered_columns_keep_their_names_under_set_output():
    imputer = Imputer(1, n_replicates=0).set_output(transform="pandas").fit(AIR)
    pd.testing.assert_frame_equal(imputer.transform(AIR.iloc[:, ::-1]), imputer.transform(AIR))
