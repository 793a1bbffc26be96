"""What the default imputer keeps: relations, possible values and exact totals."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit
from support import SHARED, needs_shared, table, with_gaps

from latentia import FitWarning, Imputer, InputError, load, pool
from latentia.families import Binomial, Hurdle


def masked(frame, share, seed=0):
    return frame.mask(np.random.default_rng([1, seed]).random(frame.shape) < share)


def blank_by(frame, columns, cause, seed=0):
    """About 30% of the columns' cells, with a chance that rises with the cause."""
    chance, rng = expit(3.5 * frame[cause].rank(pct=True) - 2.75), np.random.default_rng([1, seed])
    return frame.assign(**{name: frame[name].mask(rng.random(len(frame)) < chance) for name in columns})


def completions(gapped, n_draws=3, **options):
    imputer = Imputer(random_state=0, **options).fit(gapped)
    return [imputer.transform(gapped), *imputer.draw(gapped, n_draws)]


def bias(fit, formula, whole, gapped_tables):
    """The largest of the slopes', in the complete table's standard errors."""
    pooled = [
        pool([fit(formula, own).fit(disp=0) for own in completions(gapped, 5)[1:]])
        for gapped in gapped_tables
    ]
    complete = fit(formula, whole).fit(disp=0)
    return (
        ((sum(own.estimate for own in pooled) / len(pooled) - complete.params) / complete.bse)[1:].abs().max()
    )


@pytest.mark.parametrize(
    ("formula", "fit", "outcome"),
    [
        ("y ~ treated + x + z", smf.ols, lambda d, noise: 0.8 * d.treated + 0.5 * d.x + noise),
        ("y ~ count + x", smf.ols, lambda d, noise: 0.4 * d["count"] + 0.5 * d.x + noise),
        ("y ~ kind + x", smf.ols, lambda d, noise: (d.kind == "b") + 0.5 * d.x + noise),
        ("y ~ treated + x + z", smf.logit, lambda d, noise: 1.0 * (1.7 * noise < d.treated + d.x - 0.5)),
        ("y ~ treated * x", smf.ols, lambda d, noise: d.treated * (0.8 + 0.6 * d.x) + 0.5 * d.x + noise),
        ("y ~ x * z", smf.ols, lambda d, noise: d.x * (0.5 + 0.4 * d.z) + 0.3 * d.z + noise),
        ("y ~ x + I(x ** 2)", smf.ols, lambda d, noise: 0.5 * d.x + 0.5 * d.x**2 + noise),
    ],
    ids=["treatment", "count", "category", "logistic", "by treatment", "product", "square"],
)
def test_draws_keep_a_planted_relation(formula, fit, outcome):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    whole = pd.DataFrame({"x": x, "z": 0.4 * x + rng.normal(size=2000), "treated": rng.integers(0, 2, 2000)})
    whole = whole.assign(count=rng.poisson(3, 2000), kind=rng.choice(list("abc"), 2000))
    whole["y"] = outcome(whole, rng.normal(size=2000))
    assert bias(fit, formula, whole, [blank_by(whole, ["y", "x"], "z", seed) for seed in range(5)]) < 1.5


@needs_shared
@pytest.mark.parametrize(
    ("name", "formula", "columns", "cause"),
    [
        ("ess_norway", "imwbcnt ~ imueclt + imbgeco + lrscale", ["imwbcnt", "imueclt"], "imbgeco"),
        ("cps_wages", "np.log(wage) ~ education + age + gender + union", ["wage", "education"], "age"),
    ],
)
def test_draws_keep_a_real_regression(name, formula, columns, cause):
    whole = pd.read_csv(SHARED / "messy" / f"{name}.csv").dropna()
    assert bias(smf.ols, formula, whole, [blank_by(whole, columns, cause, seed) for seed in range(5)]) < 1.5


def test_a_blank_level_is_drawn_with_its_logistic_chance():
    """Discriminant analysis would make this effect about 3.9."""
    rng = np.random.default_rng(0)
    whole = pd.DataFrame({"member": 1.0 * (rng.random(6000) < 0.3), "x": rng.normal(size=6000)})
    whole["y"] = 1.0 * (rng.random(6000) < expit(3 * whole.member + whole.x / 4 - 2.5))
    gapped, formula = whole.assign(y=masked(whole.y, 0.5)), "y ~ member + x"
    effects = [
        smf.logit(formula, own[gapped.y.isna()]).fit(disp=0).params.member
        for own in completions(gapped, 10, n_components=1)[1:]
    ]
    assert np.mean(effects) == pytest.approx(smf.logit(formula, gapped).fit(disp=0).params.member, abs=0.15)


def test_a_scale_keeps_its_values_and_ozone_stays_positive():
    rng = np.random.default_rng(0)
    answers = np.clip(np.rint(8 + 2 * rng.normal(size=(500, 1)) + rng.normal(size=(500, 3))), 0, 10)
    for own in completions(with_gaps(answers, 0.3)):
        assert set(own.ravel()) <= set(range(11))
    air = table("airquality.csv")
    for own in completions(air, 20):
        assert own.Ozone.between(1, 168).all()
        assert (own.Ozone % 1 == 0).all()


@pytest.mark.parametrize("n_components", ["auto", 2, 5])
def test_draws_are_zero_as_often_as_they_should_be(n_components):
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    whole = pd.DataFrame(
        {"x": x, "spend": (rng.lognormal(3 + x / 2, 0.7) * (rng.random(4000) < expit(x))).round(2)}
    )
    gapped = blank_by(whole, ["spend"], "x")
    hidden, drawn = (
        whole.spend[gapped.spend.isna()],
        pd.concat(completions(gapped, 5, n_components=n_components)[1:]).spend[gapped.spend.isna()],
    )
    assert (drawn == 0).mean() == pytest.approx(expit(-x[gapped.spend.isna()]).mean(), abs=0.03)
    assert drawn.mean() == pytest.approx(hidden.mean(), rel=0.15)
    assert (drawn == drawn.round(2)).all()
    assert drawn[drawn > 0].min() > 0.1


def test_draws_avoid_the_gaps_between_tight_clusters():
    rng = np.random.default_rng(0)
    X = 1000 * rng.integers(0, 3, (600, 1)) + rng.normal(0, 0.01, (600, 3))
    for own in completions(with_gaps(X, 0.1))[1:]:
        assert np.abs(own - own.round(-3)).max() < 2


def test_stated_bounds_replace_the_observed_ones():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"rating": rng.integers(2, 7, 300), "size": rng.uniform(4, 6, 300)}).astype(float)
    blank, imputer = (
        X[:0].reindex(range(4000)),
        Imputer(1, bounds={"rating": (1, 7), "size": (0, None)}).fit(X),
    )
    drawn = imputer.draw(blank, 1, random_state=0)[0]
    assert set(drawn.rating) == set(range(1, 8))
    assert 0 < drawn["size"].min() < 4 < 6 < drawn["size"].max()
    with pytest.warns(FitWarning, match="'size' has 1[0-9][0-9] values outside its bounds"):
        narrow = Imputer(1, bounds={"size": (4, 5)}).fit(X)
    assert narrow.draw(blank, 1)[0]["size"].between(4, 5).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"Wind": (5, 1)}}, "bounds of column 'Wind' must be .low, high."),
        ({"bounds": {"Wind": 3}}, "bounds of column 'Wind' must be"),
        ({"bounds": {"wnd": (0, 9)}}, "no column 'wnd' to give bounds"),
        ({"bounds": {"Wind": (90, 99)}}, "'Wind' has no two values within its bounds"),
        ({"bounds": {"sky": (0, 1)}}, "'sky' has levels"),
        ({"bounds": (0, None), "covariance_type": "diag"}, "bounds need the imputer's own model"),
        ({"criterion": "groups"}, "criterion must be one of"),
        ({"n_components": 500}, "more than the 153 rows"),
    ],
)
def test_a_wrong_argument_is_named(options, message):
    with pytest.raises(InputError, match=message):
        Imputer(**options).fit(table("airquality.csv").assign(sky=list("abc") * 51))


def test_a_row_beyond_the_training_range_follows_a_close_relation():
    x = np.random.default_rng(0).normal(size=(2, 300))
    X = np.c_[x[0], 2 * x[0] + x[1] / 10]
    assert Imputer(random_state=0).fit(X).transform([[5, np.nan]])[0, 1] == pytest.approx(10, abs=0.2)


def test_five_rows_of_whole_numbers():
    frame = pd.DataFrame({"a": [100, 200, 300, 400, 500], "b": [101, None, 299, 402, 498]})
    assert completions(frame)[0].b[1] == pytest.approx(200, abs=2)


def amounts(n_others=1):
    rng = np.random.default_rng(0)
    parts = pd.DataFrame(rng.lognormal([3, 4, 5], 0.7, (600, 3)).round(2), columns=list("abc"))
    parts["a"] *= rng.random(600) < 0.5
    return parts.assign(total=parts.sum(axis=1).round(2)).join(
        pd.DataFrame(rng.normal(size=(600, n_others))).add_prefix("x")
    )


@pytest.mark.parametrize("n_others", [1, 25], ids=["narrow", "with no complete row"])
def test_parts_add_up_for_any_pattern_of_blanks(n_others):
    whole = amounts(n_others)
    gapped = masked(whole, 0.3)
    several = gapped[["b", "c"]].isna().all(axis=1) & gapped.total.notna()
    for own in completions(gapped, 2):
        np.testing.assert_allclose(own.a + own.b + own.c, own.total, rtol=1e-12)
        assert (own[list("abc")] >= 0).all(axis=None)
        assert (own[list("abc")] == own[list("abc")].round(2)).all(axis=None)
        assert own.c[several].corr(whole.c[several]) > 0.5


def test_items_stay_on_their_scale_and_add_up():
    rng = np.random.default_rng(0)
    items = np.clip(np.rint(rng.normal(size=(400, 1)) + rng.normal(2, 1, (400, 5))), 0, 4)
    indicators = np.eye(3)[rng.integers(0, 3, 400)]
    for own in completions(with_gaps(np.c_[items, items.sum(axis=1), indicators], 0.2)):
        assert (own[:, :5].sum(axis=1) == own[:, 5]).all()
        assert set(own[:, :5].ravel()) == set(range(5))
        assert (np.sort(own[:, 6:]) == [0, 0, 1]).all()


def test_a_ratio_holds():
    rng = np.random.default_rng(0)
    height, weight = rng.normal(1.7, 0.1, 400), rng.normal(70, 10, 400)
    for own in completions(with_gaps(np.c_[height, weight, weight / height**2], 0.25)):
        np.testing.assert_allclose(own[:, 1] / own[:, 0] ** 2, own[:, 2], rtol=1e-9)


def test_a_relation_that_one_row_breaks_is_not_exact():
    frame = amounts()
    assert "'total' is a linear function of 'a', 'b', 'c'" in Imputer(1).fit(frame).summary()
    frame.loc[7, "total"] += 1
    assert "linear function" not in Imputer(1).fit(frame).summary()


def test_recoded_levels_agree():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 4, 400)
    frame = pd.DataFrame({"code": np.array(list("abcd"))[codes], "name": np.array(list("zxyw"))[codes]})
    for own in completions(masked(frame.assign(x=rng.normal(size=400)), 0.3))[1:]:
        assert len(own[["code", "name"]].drop_duplicates()) == 4


def test_a_category_of_500_levels_informs_and_is_filled():
    rng = np.random.default_rng(0)
    shops, effects = rng.integers(0, 500, 8000), rng.normal(size=500)
    whole = pd.DataFrame(
        {"shop": [f"s{shop}" for shop in shops], "sales": effects[shops] + rng.normal(0, 0.4, 8000)}
    )
    gapped = masked(whole, 0.15)
    best, drawn = completions(gapped, 1)
    asked = gapped.sales.isna() & gapped.shop.notna()
    assert (best.sales - whole.sales)[asked].std() == pytest.approx(0.42, abs=0.03)
    assert (drawn.sales - best.sales)[asked].std() == pytest.approx(0.42, abs=0.04)
    asked = gapped.shop.isna() & gapped.sales.notna()
    assert np.corrcoef(effects[drawn.shop[asked].str[1:].astype(int)], whole.sales[asked])[0, 1] > 0.85


@pytest.mark.parametrize(("n_rows", "n_columns", "first_blank"), [(150, 200, 0.1), (1500, 6, 0.9)])
def test_draws_are_as_wide_as_the_errors_where_cells_are_scarce(n_rows, n_columns, first_blank):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 2)) @ rng.normal(size=(2, n_columns)) + rng.normal(size=(n_rows, n_columns))
    gapped = np.c_[with_gaps(X[:, 0], first_blank, 1), with_gaps(X[:, 1:], 0.1)]
    (best, drawn), is_blank = completions(gapped, 1), np.isnan(gapped)
    assert (best - X)[is_blank].std() < 0.85 * X.std()
    assert (drawn - best)[is_blank].std() == pytest.approx((best - X)[is_blank].std(), rel=0.12)


def test_a_gross_outlier_is_named_and_changes_no_fill():
    X = with_gaps(np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 500), 0.2)
    with pytest.warns(FitWarning, match="'x0' has 1 value far from all the rest, first in row 500"):
        spoilt = Imputer(1, random_state=0).fit(np.r_[X, [[1e6, 0]]])
    np.testing.assert_allclose(spoilt.transform(X), Imputer(1, random_state=0).fit_transform(X), atol=0.15)


def test_units_and_threads_change_no_fill():
    X = with_gaps(np.random.default_rng(0).normal(size=(700, 3)), 0.2)
    X[:, 2] += X[:, 0] * X[:, 1]
    imputer = Imputer(random_state=0, n_jobs=1).fit(X)
    filled = imputer.transform(X)
    assert imputer.n_terms_
    assert (Imputer(random_state=0, n_jobs=2).fit_transform(X) == filled).all()
    np.testing.assert_allclose(
        Imputer(random_state=0).fit_transform(X * [1e-6, 1, 1e9]) / [1e-6, 1, 1e9], filled, atol=1e-6
    )
    np.testing.assert_allclose([imputer.transform(row[None])[0] for row in X[:30]], filled[:30], atol=1e-9)


def test_whole_weights_count_as_repeated_rows():
    rng = np.random.default_rng(0)
    x, is_heavy = rng.normal(size=400), np.arange(400) < 100
    X = np.c_[x, x + 2 * is_heavy + rng.normal(size=400)]
    imputer = Imputer(1, criterion="bic").fit(X, sample_weight=1 + 8 * is_heavy)
    expected = np.average(X[:, 1], weights=1 + 8 * is_heavy)
    assert imputer.transform([[np.nan, np.nan]])[0, 1] == pytest.approx(expected, abs=0.03)


def test_named_families_say_what_columns_hold():
    rng = np.random.default_rng(0)
    code = rng.choice([10, 20, 30], 400)
    frame = pd.DataFrame(
        {"code": code, "y": 5 * (code == 20) + rng.normal(size=400), "heads": rng.binomial(9, 0.5, 400)}
    )
    frame = frame.assign(
        dose=rng.uniform(1, 2, 400), cost=rng.gamma(3, size=400) * (code > 10), noise=rng.normal(size=400)
    )
    family = {
        "code": "categorical",
        "heads": Binomial(9),
        "dose": "lognormal",
        "cost": Hurdle("gamma"),
        "noise": None,
    }
    imputer = Imputer(1, family).fit(frame)
    assert imputer.families_ == {
        "code": "categorical",
        "y": "gaussian",
        "heads": "ordinal",
        "dose": "log_like",
        "cost": "hurdle log_like",
    }
    assert (imputer.transform(frame.assign(y=np.nan)).y - frame.y).std() < 1.1


@pytest.mark.parametrize("criterion", ["bic", "aic", "icl", None])
def test_a_criterion_chooses_among_the_counts(criterion):
    rng = np.random.default_rng(0)
    X = rng.normal(0, 6, (3, 4))[rng.integers(0, 3, 500)] + rng.normal(size=(500, 4))
    imputer = Imputer([1, 2, 3], criterion=criterion, n_init=2, random_state=0).fit(with_gaps(X, 0.1))
    best = min(imputer.selection_, key=lambda row: row[criterion or "held_out"])
    assert imputer.n_components_ == best["n_components"] == 3


@pytest.mark.parametrize("counts", [[960, 36, 4], [1000, 30, 4, 1], [990, 8, 2]])
def test_rare_values_are_drawn_as_rarely_as_they_occur(counts):
    values = np.repeat(np.arange(1.0, len(counts) + 1), counts)
    X = np.c_[np.r_[values, np.full(3000, np.nan)], np.random.default_rng(0).normal(size=len(values) + 3000)]
    best, *drawn = (own[-3000:, 0] for own in completions(X, 12, n_components=1))
    assert (best == 1).all()
    assert np.mean(drawn) - 1 == pytest.approx(values.mean() - 1, rel=0.3)


def test_blanks_beyond_the_observed_rows_are_drawn_there_in_any_order_of_the_rows():
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    gapped = pd.DataFrame({"x": x, "y": np.where(x > 0.5, np.nan, x + noise / 2)})
    imputer, complete_rows = Imputer(1, random_state=0).fit(gapped), smf.ols("y ~ x", gapped).fit()
    pooled = pool([smf.ols("y ~ x", own).fit() for own in imputer.draw(gapped.sort_values("x"), 40)]).loc["x"]
    assert pooled.estimate == pytest.approx(complete_rows.params.x, abs=0.02)
    assert pooled.standard_error == pytest.approx(complete_rows.bse.x, rel=0.3)


def test_a_question_that_follows_some_answers_makes_no_exact_relation():
    rng = np.random.default_rng(0)
    tries = rng.choice([1.0, 2, 3], 1000, p=[0.85, 0.1, 0.05])
    frame = pd.DataFrame({"tries": tries, "second": np.where(tries == 1, np.nan, tries == 2)})
    assert "linear function" not in Imputer(1).fit(frame).summary()


def test_a_total_of_twenty_items_holds():
    rng = np.random.default_rng(0)
    items = np.clip(np.rint(rng.normal(size=(900, 1)) + rng.normal(3, 1, (900, 20))), 1, 5)
    for own in completions(with_gaps(np.c_[items, items.sum(axis=1)], 0.2, 1), 1, n_components=1):
        assert (own[:, :20].sum(axis=1) == own[:, 20]).all()
        assert set(own[:, :20].ravel()) == set(range(1, 6))


@pytest.mark.parametrize("quantities", [[0, 1, 2, 3, 4], [1, 2]])
def test_a_price_times_a_quantity_holds(quantities):
    rng = np.random.default_rng(0)
    price, quantity = rng.lognormal(3, 0.5, 600).round(2), rng.choice(quantities, 600)
    for own in completions(with_gaps(np.c_[price, quantity, (price * quantity).round(2)], 0.2, 1), 2):
        np.testing.assert_allclose(own[:, 0] * own[:, 1], own[:, 2], atol=0.021)
        assert set(own[:, 1]) == set(quantities)


def test_a_total_of_zero_has_parts_of_zero():
    parts = np.random.default_rng(0).uniform(0.1, 10, (300, 2)).round(1)
    imputer = Imputer(1).fit(np.c_[parts, parts.sum(axis=1).round(1)])
    assert imputer.transform([[np.nan, np.nan, 0]]).tolist() == [[0, 0, 0]]


def test_huge_weights_on_a_copied_column_give_a_model_that_loads(tmp_path):
    X = np.random.default_rng(0).normal(size=(300, 2))
    X = with_gaps(np.c_[X, X[:, 0]], 0.1, 1)
    imputer = Imputer(random_state=0).fit(X, sample_weight=np.full(300, 1e6))
    imputer.save(tmp_path / "imputer")
    filled = load(tmp_path / "imputer").transform(X)
    np.testing.assert_allclose(filled[:, 0], filled[:, 2], atol=1e-9)


def test_a_named_family_must_take_the_cells():
    with pytest.raises(InputError, match="'x0', row 1: -2 is outside the lognormal family"):
        Imputer(family={0: "lognormal"}).fit([[1, 2], [-2, 3], [4, np.nan]])
