"""Mixtures with predictors, covariates and groups, as users call them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from support import agreement, needs_shared, never_falls, reference, table

import latentia
from latentia import HMM, FitWarning, InputError, Mixture
from latentia.families import (
    Binomial,
    Censored,
    CoefficientPrior,
    Dirichlet,
    Hurdle,
    LogLike,
    Poisson,
    ZeroInflated,
)

quiet = pytest.mark.filterwarnings("ignore::latentia.FitWarning")

STUDENTS = ["female", "married", "kid5", "phd", "ment"]
SPOUSES = ["age", "yearsmarried", "religiousness", "occupation", "rating"]
REFERENCES = {
    "nodata_regression_mixture_k2": Mixture(2, "gaussian", predictors=["NO"]),
    "tonedata_regression_mixture_k2": Mixture(2, "gaussian", predictors="stretchratio"),
    "patents_poisson_regression_mixture_k3": Mixture(3, "poisson", predictors=["log_rd"]),
    "betablocker_binomial_regression_mixture_k3": Mixture(
        3, Binomial("total"), predictors=["treated"], group="center"
    ),
    "cheating_latent_class_regression_k2": Mixture(2, "categorical", covariates=["GPA"]),
    "filardo_covariate_hmm_k2": HMM(2, "gaussian", covariates=["leading_lag1"]),
    "fedfunds_switching_regression_k2": HMM(2, "gaussian", predictors=["rate_lag1"]),
    "biochemists_zero_inflated_poisson_regression": Mixture(1, ZeroInflated("poisson"), predictors=STUDENTS),
    "affairs_tobit": Mixture(1, Censored("gaussian", lower=0), predictors=SPOUSES),
}


@quiet
@needs_shared
@pytest.mark.parametrize("case", REFERENCES)
def test_the_best_known_optimum(case):
    known = reference(case)
    model = REFERENCES[case].set_params(random_state=0).fit(table(known["file"])[known["columns"]])
    assert model.log_likelihood_ == pytest.approx(known["loglik"], abs=1e-3)
    assert model.n_parameters_ == known["n_free_parameters"]


def crossing(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    x, rises = rng.normal(size=n_rows), rng.random(n_rows) < 0.5
    return pd.DataFrame({"y": np.where(rises, 2, -2) * x + rng.normal(0, 0.5, n_rows), "x": x})


def visits(n_people=120, seed=0):
    """Growth classes, whose shares depend on age. A person's rows are not adjacent."""
    rng = np.random.default_rng(seed)
    age = rng.normal(50, 10, n_people)
    grows, person = rng.random(n_people) < expit((age - 50) / 8), np.tile(np.arange(n_people), 4)
    week = np.repeat(np.arange(4.0), n_people)
    rows = pd.DataFrame({"person": person, "week": week, "age": age[person]})
    return rows.assign(score=rng.normal(1 + 1.5 * grows[person] * week)), grows[person]


def growth(**options):
    given = {"predictors": ["week"], "covariates": ["age"], "group": "person", "n_init": 2, "random_state": 0}
    return Mixture(2, "gaussian", **given | options)


def joint_by_person(model, rows):
    means = model.coefficients_[:, 0] @ np.c_[np.ones(len(rows)), rows.week].T
    by_row = stats.norm.logpdf(rows.score, means, np.sqrt(model.covariances_[:, 0]))
    ages = rows.groupby("person").age.first()
    shares = softmax(model.weight_coefficients_ @ np.c_[np.ones(len(ages)), ages].T, axis=0)
    return np.log(shares) + pd.DataFrame(by_row.T).groupby(rows.person.to_numpy()).sum().to_numpy().T


def test_groups_covariates_and_predictors_combine():
    rows, grows = visits()
    model = growth().fit(rows)
    joint = joint_by_person(model, rows)
    assert model.log_likelihood_ == pytest.approx(logsumexp(joint, axis=0).sum())
    assert model.score_samples(rows).sum() == pytest.approx(model.log_likelihood_)
    assert model.icl(rows) == pytest.approx(-2 * joint.max(axis=0).sum() + 8 * np.log(len(rows)))
    np.testing.assert_allclose(model.predict_proba(rows), softmax(joint, axis=0).T[rows.person], atol=1e-9)
    assert agreement(model.predict(rows), grows) > 0.97
    assert never_falls(model.history_)

    # At the optimum, the shares are the logistic regression of the responsibilities.
    ages = sm.add_constant(rows.age[:120].to_numpy())
    logit = sm.GLM(softmax(joint, axis=0)[1], ages, sm.families.Binomial()).fit()
    np.testing.assert_allclose(model.weight_coefficients_, [[0, 0], logit.params], rtol=2e-3)
    assert (model.predictor_names_, model.covariate_names_) == (["intercept", "week"], ["intercept", "age"])
    assert all(word in model.summary() for word in ("week", "age", "residual sd", "log odds"))


def test_a_groups_other_rows_inform_what_is_expected():
    rows, _ = visits()
    model, last = growth().fit(rows), rows.week == 3
    shares = softmax(joint_by_person(model, rows[~last]), axis=0)
    expected = model.expected(rows.set_index(rows.index + 5))
    assert expected.index[0] == 5
    np.testing.assert_allclose(expected.score[last.to_numpy()], model.coefficients_[:, 0] @ [1, 3] @ shares)


def test_a_groups_weight_repeats_it_and_one_label_places_it():
    rows, grows = visits()
    counts, start = 1 + rows.person % 2, growth().fit(rows).parameters_
    twice = pd.concat([rows, rows[counts > 1].assign(person=lambda own: own.person + 1000)])
    weighted, repeated = growth(init=start).fit(rows, sample_weight=counts), growth(init=start).fit(twice)
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_, abs=1e-3)

    labels = np.where(rows.index < 10, ~grows, -1)
    assert (growth().fit(rows, labels=labels).predict(rows) == ~grows).mean() > 0.95


def test_the_same_model_comes_from_files_dask_and_its_own_arguments(tmp_path):
    rows = visits()[0].sort_values("person", ignore_index=True)
    model = growth().fit(rows)
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=160)
    for held in (tmp_path / "rows.parquet", dd.from_pandas(rows, npartitions=3), pl.from_pandas(rows)):
        other = growth().fit(held)
        assert other.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-3)
        np.testing.assert_allclose(np.asarray(model.expected(held)), model.expected(rows))
    assert Mixture(**model.arguments_).fit(rows).log_likelihood_ == pytest.approx(
        model.log_likelihood_, abs=1e-3
    )

    model.save(tmp_path / "model")
    loaded = latentia.load(tmp_path / "model")
    assert (loaded.predict_proba(rows) == model.predict_proba(rows)).all()
    assert loaded.partial_fit(rows).log_likelihood(rows) == pytest.approx(model.log_likelihood_, abs=1e-3)
    assert loaded.set_params(warm_start=True).fit(rows).n_iter_ < 5


@pytest.mark.parametrize(
    "prior", ["auto", CoefficientPrior(0.1), Dirichlet(30), {"covariates": CoefficientPrior(0.1)}]
)
def test_priors_on_the_shares(prior):
    rows = visits()[0]
    model, free = growth(prior=prior, accelerate=False).fit(rows), growth().fit(rows)
    assert model.converged_
    assert never_falls(model.history_)
    assert model.log_likelihood_ < free.log_likelihood_
    if not isinstance(prior, Dirichlet):
        assert abs(model.weight_coefficients_[1, 1]) < abs(free.weight_coefficients_[1, 1])


def test_the_bootstrap_resamples_groups():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(60), 8)
    rows = pd.DataFrame({"person": person, "x": rng.normal(size=480)})
    rows["y"] = rng.normal(size=60)[person] + rows.x + rng.normal(0, 0.5, 480)
    found = (
        Mixture(1, "gaussian", predictors="x", group="person").fit(rows).bootstrap(rows, 150, random_state=0)
    )
    robust = sm.OLS(rows.y, sm.add_constant(rows.x)).fit(cov_type="cluster", cov_kwds={"groups": person})
    np.testing.assert_allclose(found.standard_errors["coefficients"][0, 0], robust.bse, rtol=0.2)


@pytest.mark.parametrize("role", ["predictors", "covariates"])
def test_rows_with_a_blank_take_no_part_and_keep_their_lines(role):
    rows = crossing().assign(y=lambda own: own.y + 6 * (own.index % 2))
    gapped, make = (
        rows.assign(x=rows.x.mask(rows.index < 7)),
        Mixture(2, "gaussian", random_state=0, **{role: ["x"]}),
    )
    complete = make.fit(rows[7:]).log_likelihood_, make.bic(rows[7:])
    with pytest.warns(FitWarning, match="blank in 7 rows"):
        model = make.fit(gapped)
    assert (model.log_likelihood_, model.bic(gapped)) == pytest.approx(complete)
    assert np.allclose(model.predict_proba(gapped).sum(axis=1), 1)
    assert len(model.predict(gapped)) == len(rows)
    assert np.allclose(model.score_samples(gapped)[:7], 0)
    assert model.expected(gapped).y[:7].isna().all() == (role == "predictors")


@pytest.mark.parametrize("role", ["predictors", "covariates"])
def test_constant_and_collinear_columns_are_held_at_zero(role):
    rows = crossing().assign(one=0.1, twice=lambda own: 7 - 2 * own.x, word="same")
    rows["y"] += 20 * (rows.index % 2)
    plain = Mixture(2, "gaussian", random_state=0, **{role: ["x"]}).fit(rows[["y", "x"]])
    with pytest.warns(FitWarning, match="'one', 'twice', 'word' is held at 0"):
        model = Mixture(2, "gaussian", random_state=0, **{role: ["one", "x", "twice", "word"]}).fit(rows)
    assert (model.log_likelihood_, model.n_parameters_) == pytest.approx(
        (plain.log_likelihood_, plain.n_parameters_), abs=1e-3
    )


def test_separation_gives_a_finite_fit_and_a_note():
    x = np.linspace(-1, 1, 60)
    with pytest.warns(FitWarning, match="do not determine the coefficient of 'x1'"):
        model = Mixture(1, "bernoulli", predictors=[1]).fit(np.c_[x > 0, x])
    assert model.converged_
    assert np.isfinite(model.coefficients_).all()
    assert model.log_likelihood_ > -0.01

    y = np.random.default_rng(0).normal(20 * (x > 0))
    with pytest.warns(FitWarning, match="In the shares, the rows do not determine"):
        model = Mixture(2, "gaussian", covariates=[1], random_state=0).fit(np.c_[y, x])
    assert model.converged_
    assert np.isfinite(model.weight_coefficients_).all()
    assert not model.set_params(prior="auto").fit(np.c_[y, x]).notes_


def test_levels_are_coded_and_an_unseen_one_is_a_blank():
    rows = crossing().assign(site=np.arange(400) % 3 * 10)
    model = Mixture(1, {"y": "gaussian", "site": "categorical"}, predictors=["x", "site"]).fit(rows)
    assert model.predictor_names_ == ["intercept", "x", "site = 10", "site = 20"]
    assert Mixture(**model.arguments_).fit(rows).predictor_names_ == model.predictor_names_
    with pytest.warns(FitWarning, match="not seen in training"):
        assert model.expected(rows[:2].assign(site=[10, 99])).y.isna().tolist() == [False, True]


@quiet
@pytest.mark.parametrize("seed", range(3))
def test_a_line_through_a_few_rows_never_wins(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=28)
    model = Mixture(2, "gaussian", predictors=[1], random_state=seed).fit(np.c_[x + rng.normal(size=28), x])
    assert 28 * model.weights_.min() > 5
    assert model.covariances_.min() > 1e-3 * model.covariances_.max()


@quiet
def test_a_typing_error_is_set_aside_but_not_a_far_row_on_its_line():
    rows = crossing()
    rows.loc[0, "y"], rows.loc[1, ["y", "x"]] = 1e5, (9, 4.5)
    model = Mixture(2, "gaussian", predictors="x", random_state=0).fit(rows)
    assert model.outliers_.tolist() == [0]
    np.testing.assert_allclose(np.sort(model.coefficients_[:, 0, 1]), [-2, 2], atol=0.15)


@quiet
@pytest.mark.parametrize(
    ("draw", "family", "n_lines"),
    [
        (lambda x, second, rng: rng.normal(np.where(second, x, -x) * 2), "gaussian", 2),
        (lambda x, second, rng: 2 * x + rng.random(len(x)), "gaussian", 1),
        (lambda x, second, rng: 2 * x + rng.exponential(size=len(x)), "gaussian", 1),
        (lambda x, second, rng: rng.lognormal(1 + x / 2, 0.6), "lognormal", 1),
        (lambda x, second, rng: rng.poisson(np.exp(np.where(second, 1 + x / 2, 2.7 - x / 3))), "poisson", 2),
        (
            lambda x, second, rng: rng.poisson(np.exp(1 + x / 2) * rng.gamma(2, 0.5, len(x))),
            "negative_binomial",
            1,
        ),
    ],
)
def test_the_defaults_choose_the_family_and_the_number_of_lines(draw, family, n_lines):
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    model = Mixture("auto", predictors=[1], random_state=0).fit(np.c_[draw(x, rng.random(600) < 0.5, rng), x])
    assert (model.families_["x0"], model.n_components_) == (family, n_lines)


def test_pieces_of_one_curve_are_named():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 200)
    with pytest.warns(FitWarning, match="different ranges of 'x1', so they may be pieces of one curve"):
        Mixture(2, "gaussian", predictors=[1], random_state=0).fit(np.c_[rng.normal(np.abs(x), 0.1), x])


@quiet
def test_a_log_link_with_absurd_means_is_not_chosen():
    rng = np.random.default_rng(0)
    labour = rng.lognormal(4, 1.3, 500)
    rows = pd.DataFrame({"output": labour * rng.lognormal(0, 0.5, 500), "labour": labour})
    assert Mixture(1, predictors="labour").fit(rows).expected(rows).output.max() < 2 * rows.output.max()


def test_the_summary_gives_the_rows_shares_and_not_those_at_the_average_predictor():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    rows = pd.DataFrame({"sold": (rng.logistic(size=1000) < 3 * x - 3) * 1, "x": x})
    model = Mixture(1, "bernoulli", predictors="x").fit(rows)
    assert ["sold", f"{rows.sold.mean():.0%}"] in [line.split() for line in model.summary().splitlines()]
    assert "coefficients[0, 0, 1] x" in str(model.bootstrap(rows, 3))


def test_a_group_has_one_label_and_no_stepper():
    rows = pd.DataFrame({"y": np.random.default_rng(0).normal(size=40), "unit": np.arange(40) // 4})
    model = Mixture(2, "gaussian", group="unit", n_init=1, random_state=0)
    with pytest.raises(InputError, match="another label than the rest of its group"):
        model.fit(rows, labels=np.r_[0, 1, np.full(38, -1)])
    with pytest.raises(InputError, match="not covariates or groups"):
        model.stepper(rows)


@quiet
def test_expected_without_predictors_is_each_cells_mean_given_the_others():
    rng = np.random.default_rng(0)
    keen, noise = rng.random(600) < 0.4, rng.normal(size=600)
    days = rng.integers(1, 5, 600)
    rows = pd.DataFrame(
        {
            "spend": np.sinh(2 + keen + 0.4 * noise) * (rng.random(600) < 0.7),
            "age": 40 + 8 * noise + rng.normal(0, 4, 600),
            "orders": rng.poisson(days * (1 + 4 * keen)),
            "days": days,
            "plan": np.where(rng.random(600) < 0.2 + keen / 2, "a", rng.choice(["b", "c"], 600)),
            "stars": 1 + rng.binomial(1, 0.2 + 0.6 * keen),
            "wait": rng.gamma(3, 1 + keen).clip(max=6),
            "claims": rng.poisson(2 + keen) * (rng.random(600) < 0.6),
        }
    )
    family = {"spend": Hurdle(LogLike()), "age": "gaussian", "orders": Poisson("days"), "plan": "categorical"}
    family |= {"stars": "ordinal", "wait": Censored("gamma", upper=6), "claims": ZeroInflated("poisson")}
    model = Mixture(2, family, n_init=2, random_state=0).fit(rows)

    # In the model's own samples, what is not expected has mean zero and nothing to do with what is.
    drawn = model.sample(30_000, random_state=0)[0]
    expected = model.expected(drawn)
    assert list(expected) == [
        "spend",
        "age",
        "orders",
        "plan = a",
        "plan = b",
        "plan = c",
        "stars",
        "wait",
        "claims",
    ]
    for name, means in expected.items():
        misses = (drawn.plan == name[-1] if "=" in name else drawn[name]).astype(float) - means
        for weighted in (misses, misses * (means - means.mean())):
            assert abs(weighted.mean()) < 4 * weighted.sem(), name


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"predictors": ["nope"]}, "no column 'nope' for a predictor"),
        ({"predictors": ["week", "age", "score", "person"]}, "No column is left"),
        ({"covariates": ["week"], "group": "person"}, "'week', row .* differs from the rest of its group"),
        ({"covariates": ["age"], "fixed": "weights"}, "Fix weight_coefficients"),
        ({"predictors": ["age"], "family": {"week": "ordinal"}}, "takes no predictors"),
        ({"predictors": ["week"], "covariance_type": "factor", "n_factors": 1}, "takes no predictors"),
        ({"predictors": ["week"], "prior": {"gaussian": Dirichlet()}}, "takes no Dirichlet prior"),
        ({"predictors": ["week"], "device": "cuda"}, "CPU only"),
    ],
)
def test_what_cannot_be_fitted_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Mixture(2, **options).fit(visits()[0])
