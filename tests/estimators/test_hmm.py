"""Hidden Markov models against hmmlearn, enumeration and the hard cases."""

import numpy as np
import oracle
import pandas as pd
import pytest
from hmmlearn import hmm
from scipy import stats
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import TEXTBOOK, agreement, needs_shared, never_falls, table

from latentia import HMM, FitWarning, Mixture
from latentia.families import Dirichlet

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
STICKY = 0.925 * np.eye(3) + 0.025
KNOWN = {"startprob": [0.5, 0.3, 0.2], "transmat": STICKY, "means": [0, 2, 4], "covariances": [1, 1, 1]}


def sequences(n_sequences=60, seed=0, n_columns=1):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(20, 80, n_sequences)
    states = np.concatenate(
        [(rng.integers(3) + np.cumsum(rng.choice(3, size, p=STICKY[0]))) % 3 for size in lengths]
    )
    return rng.normal(2.0 * states[:, None], 1, (len(states), n_columns)), lengths, states


X, LENGTHS, STATES = sequences()


@parametrize_with_checks(
    [HMM(2, "gaussian", n_init=1)],
    expected_failed_checks=lambda _: dict.fromkeys(
        ["check_sample_weights_not_overwritten", "check_sample_weight_equivalence_on_dense_data"],
        "Weights belong to whole sequences, and these checks give each row its own",
    ),
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def known_model(**changes):
    return HMM(3, "gaussian", init=KNOWN | changes, max_iter=0).fit(X)


@pytest.mark.parametrize("kind", ["full", "diag", "tied", "spherical", "poisson", "categorical"])
def test_iterates_equal_hmmlearns(kind):
    rows = sequences(n_columns=2)[0]
    init, options = (
        {"startprob": KNOWN["startprob"], "transmat": 0.7 * np.eye(3) + 0.1},
        {"n_components": 3, "n_iter": 5, "tol": -np.inf, "init_params": ""},
    )
    if kind == "poisson":
        rows, theirs, init["rates"] = (
            np.rint(np.abs(rows)).astype(int),
            hmm.PoissonHMM(**options),
            np.array([[1.0, 1], [2, 3], [5, 4]]),
        )
        theirs.lambdas_, pair = init["rates"], ("rates_", "lambdas_")
    elif kind == "categorical":
        rows, theirs, init["probabilities"] = (
            np.digitize(X, [1, 3]),
            hmm.CategoricalHMM(**options),
            0.4 * np.eye(3) + 0.2,
        )
        theirs.emissionprob_, pair = init["probabilities"], ("probabilities_", "emissionprob_")
    else:
        theirs, pair = hmm.GaussianHMM(covariance_type=kind, covars_prior=0, **options), ("means_", "means_")
        init |= {
            "means": np.array([[0.5, 0], [2, 2.5], [3, 4]]),
            "covariances": np.eye(2) if kind in ("full", "tied") else 1,
        }
        theirs.means_, theirs.covars_ = (
            init["means"],
            {"full": [np.eye(2)] * 3, "tied": np.eye(2), "diag": np.ones((3, 2)), "spherical": np.ones(3)}[
                kind
            ],
        )
    theirs.startprob_, theirs.transmat_ = init["startprob"], init["transmat"]
    family, structure = (kind, "full") if kind in ("poisson", "categorical") else ("gaussian", kind)
    ours = HMM(3, family, structure, init=init, max_iter=5, **TEXTBOOK).fit(rows, lengths=LENGTHS)
    theirs.fit(rows, LENGTHS)
    for mine, other in (pair, ("transmat_",) * 2, ("startprob_",) * 2):
        np.testing.assert_allclose(getattr(ours, mine), getattr(theirs, other), atol=1e-8)
    assert ours.log_likelihood_ == pytest.approx(theirs.score(rows, LENGTHS))
    assert ours.decode(rows, LENGTHS)[0] == pytest.approx(theirs.decode(rows, LENGTHS)[0])
    assert (ours.predict(rows, LENGTHS) == theirs.predict(rows, LENGTHS)).all()


@pytest.mark.parametrize("values", [[0.1, 2.5, 1.7, 4.4, 3, 0], [0, 0.3, 104, 0.1, np.nan, 2]])
@pytest.mark.parametrize(
    "chain", [{}, {"startprob": [1, 0, 0], "transmat": [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]]}]
)
def test_answers_equal_enumerating_all_paths(values, chain):
    model, rows = known_model(**chain), np.array(values)[:, None]
    log_densities = np.nan_to_num(stats.norm.logpdf(rows.T, model.means_))
    total, posteriors, _, path = oracle.enumerate_paths(log_densities, model.startprob_, model.transmat_)
    assert model.log_likelihood(rows) == pytest.approx(total) == model.score_samples(rows).sum()
    np.testing.assert_allclose(model.predict_proba(rows), posteriors.T, atol=1e-10)
    assert (model.predict(rows) == path).all()


@needs_shared
@pytest.mark.parametrize(("n_states", "best", "n_parameters"), [(2, -341.8787, 5), (3, -328.5275, 11)])
@pytest.mark.parametrize("seed", range(3))
def test_the_earthquakes(n_states, best, n_parameters, seed):
    model = HMM(n_states, random_state=seed).fit(table("earthquakes.csv")[["count"]])
    assert (model.log_likelihood_, model.n_parameters_) == pytest.approx((best, n_parameters), abs=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_every_seed_reaches_the_optimum(seed):
    model = HMM(3, "gaussian", random_state=seed).fit(X, LENGTHS)
    assert model.log_likelihood_ == pytest.approx(
        HMM(3, init=KNOWN).fit(X, lengths=LENGTHS).log_likelihood_, abs=1e-3
    )
    assert never_falls(model.history_)


def test_many_rows_are_searched_on_a_sample():
    rows, lengths, states = sequences(900)
    for own in (lengths, None):
        assert agreement(HMM(3, random_state=0).fit(rows, lengths=own).predict(rows, own), states) > 0.93


def test_the_number_of_states_is_chosen():
    assert HMM(range(1, 6), random_state=0).fit(X, lengths=LENGTHS).n_components_ == 3


@pytest.mark.parametrize("change", [lambda x: x * 1e-3, lambda x: x + 1.7e9])
def test_units_and_offsets_give_the_same_path(change):
    paths = [
        HMM(3, random_state=0).fit(rows, lengths=LENGTHS).predict(rows, LENGTHS) for rows in (X, change(X))
    ]
    assert (paths[0] == paths[1]).all()


def test_a_wild_last_value_leaves_a_usable_model():
    rows = np.r_[np.random.default_rng(0).normal(size=99), 1000][:, None]
    with pytest.warns(FitWarning, match="Row 99"):
        model = HMM(2, random_state=0).fit(rows)
    np.testing.assert_allclose(model.transmat_.sum(axis=1), 1)
    assert np.isfinite(model.predict_proba(rows[::-1])).all()


def test_a_state_started_far_away_is_reseeded():
    with pytest.warns(FitWarning, match="reseeded"):
        model = HMM(3, init=KNOWN | {"means": [0, 2, 10_000]}, random_state=0).fit(X, lengths=LENGTHS)
    np.testing.assert_allclose(np.sort(model.means_.ravel()), [0, 2, 4], atol=0.15)


def test_sequences_of_one_row_give_the_mixtures_answer():
    with pytest.warns(FitWarning, match="unidentified"):
        model = HMM(2, random_state=0).fit(X[:400], lengths=[1] * 400)
    mixture = Mixture(2, random_state=0).fit(X[:400])
    assert model.log_likelihood_ == pytest.approx(mixture.log_likelihood_, abs=1e-3)
    assert (model.predict(X[:400], [1] * 400) == mixture.predict(X[:400])).mean() > 0.99


def test_one_blank_sensor_leaves_the_other():
    rows, lengths, _ = sequences(n_columns=2)
    model = HMM(3, random_state=0).fit(rows, lengths=lengths)
    assert model.predict([[0, 0], [np.nan, 9], [np.nan, 9]])[1:].tolist() == [2, 2]


def long_frame():
    who, step = np.repeat(np.arange(60), LENGTHS), np.concatenate([np.arange(size) for size in LENGTHS])
    return pd.DataFrame(
        {
            "who": [f"user {i}" for i in who],
            "when": pd.Timestamp("2020") + pd.to_timedelta(step, "D"),
            "x": X[:, 0],
        }
    )


@pytest.mark.parametrize(
    "arrange",
    [
        lambda f: f.sort_values("when"),
        lambda f: f.sample(frac=1, random_state=0),
        lambda f: f.iloc[::-1].astype({"when": str}),
    ],
)
def test_a_long_table_in_any_order(arrange):
    frame, expected = arrange(long_frame()), HMM(3, init=KNOWN).fit(X, lengths=LENGTHS)
    model = HMM(3, init=KNOWN, id="who", time="when").fit(frame)
    assert model.log_likelihood_ == pytest.approx(expected.log_likelihood_, abs=1e-3)
    np.testing.assert_allclose(
        model.predict_proba(frame), expected.predict_proba(X, LENGTHS)[frame.index], atol=1e-3
    )


def test_weights_equal_repeated_sequences():
    options, weights = {"init": KNOWN, "max_iter": 4} | TEXTBOOK, np.arange(60) % 3
    parts = [
        part
        for part, weight in zip(np.split(X, LENGTHS.cumsum()[:-1]), weights, strict=True)
        for _ in range(weight)
    ]
    repeated = HMM(3, **options).fit(np.vstack(parts), lengths=LENGTHS.repeat(weights))
    interleaved = long_frame().sort_values("when", kind="stable")
    for model in (
        HMM(3, **options).fit(X, lengths=LENGTHS, sample_weight=weights),
        HMM(3, id="who", **options).fit(interleaved.drop(columns="when"), sample_weight=weights),
    ):
        np.testing.assert_allclose(model.transmat_, repeated.transmat_)
        assert model.log_likelihood_ == pytest.approx(repeated.log_likelihood_)


@pytest.mark.parametrize("seed", range(4))
def test_structural_zeros_stay_and_the_search_still_runs(seed):
    rng = np.random.default_rng(0)
    left = np.arange(30) >= rng.geometric(0.06, (80, 1))
    visits = rng.poisson(np.where(left, 0.05, 3)).reshape(-1, 1)
    model = HMM(2, init={"startprob": [1, 0], "transmat": [[0.9, 0.1], [0, 1]]}, random_state=seed).fit(
        visits, lengths=[30] * 80
    )
    assert (model.transmat_[1, 0], model.startprob_[1], model.n_parameters_) == (0, 0, 3)
    assert (model.predict(visits, [30] * 80) == left.ravel()).mean() > 0.98
    assert model.dwell_times_.tolist() == [pytest.approx(1 / 0.06, rel=0.25), np.inf]
    np.testing.assert_allclose(model.stationary_distribution_, [0, 1], atol=1e-12)


def test_an_unseen_transition_is_still_possible():
    model = HMM(2, "categorical", random_state=0).fit([[0]] * 20 + [[1]] * 20)
    assert np.isfinite(model.log_likelihood([[1], [0], [1], [0]]))


def test_live_filtering_and_forecasts():
    model, previous = known_model(), None
    for row, expected in zip(X[:12], model.filter(X[:12]), strict=True):
        previous = model.filter([row], previous=previous)[-1]
        np.testing.assert_allclose(previous, expected)
    forecast = model.forecast(X[:12], 400)
    np.testing.assert_allclose(
        forecast.states[0, 2], model.filter(np.r_[X[:12], np.full((3, 1), np.nan)])[-1]
    )
    np.testing.assert_allclose(forecast.states[0, -1], model.stationary_distribution_, atol=1e-9)
    assert forecast.means["x0"][0, -1] == pytest.approx(2)


def test_samples_follow_the_chain():
    states = known_model().sample(100_000, 0)[1]
    np.testing.assert_allclose(pd.crosstab(states[:-1], states[1:], normalize="index"), STICKY, atol=0.005)


def test_mixture_emissions():
    rng = np.random.default_rng(0)
    states = np.repeat(np.arange(40) % 2, 40)
    rows = rng.normal(np.array([[-6, 3], [-3, 6]])[states, rng.integers(2, size=1600)], 0.6)[:, None]
    model = HMM(2, "gaussian", n_mix=2, random_state=0).fit(rows)
    assert agreement(model.predict(rows), states) > 0.99
    assert model.n_parameters_ == 1 + 2 + 2 + 8
    theirs = hmm.GMMHMM(2, 2, covariance_type="full")
    theirs.startprob_, theirs.transmat_, theirs.weights_ = model.startprob_, model.transmat_, model.mixing_
    theirs.means_, theirs.covars_ = model.means_.reshape(2, 2, 1), model.covariances_.reshape(2, 2, 1, 1)
    assert model.log_likelihood_ == pytest.approx(theirs.score(rows))


def test_labels_and_a_prior_give_smoothed_counts():
    model = HMM(3, prior=Dirichlet(3)).fit(X, labels=STATES)
    counts = pd.crosstab(STATES[:-1], STATES[1:]).to_numpy() + 2
    np.testing.assert_allclose(model.transmat_, counts / counts.sum(axis=1, keepdims=True))


def test_online_em_approaches_the_batch_optimum():
    model = HMM(3, random_state=0)
    for seed in range(1, 25):
        rows, lengths, _ = sequences(10, seed)
        model.partial_fit(rows, lengths=lengths)
    np.testing.assert_allclose(model.transmat_, STICKY, atol=0.02)
    np.testing.assert_allclose(model.means_.ravel(), [0, 2, 4], atol=0.1)


@pytest.mark.parametrize(
    ("options", "data", "lengths", "message"),
    [
        ({}, X, [5, 5], "lengths sum to 10"),
        ({}, X, [0, len(X)], "each at least 1"),
        ({"family": "poisson"}, X, None, "outside the poisson family"),
        (
            {"id": "who", "time": "when"},
            long_frame().iloc[[0, 1, 2, 1]],
            None,
            "Rows 1 and 3 have the same 'when'",
        ),
        ({"id": "who"}, long_frame().replace({"user 3": None}), None, "needs its id"),
        ({"init": {"transmat": [[1, 1], [0, 1]]}}, X, None, "sum to 1"),
    ],
)
def test_bad_input_names_its_cause(options, data, lengths, message):
    with pytest.raises(ValueError, match=message):
        HMM(2, **options).fit(data, lengths=lengths)


@pytest.mark.parametrize(
    "times",
    [
        pd.period_range("2020-01", periods=99, freq="M"),
        pd.date_range("2020", periods=99, freq="ns"),
        pd.Categorical.from_codes(range(99), [f"day {99 - n}" for n in range(99)], ordered=True),
    ],
)
def test_any_kind_of_time_orders_the_rows(times):
    frame = pd.DataFrame({"t": times, "x": X[:99, 0]})
    model = HMM(3, time="t", init=KNOWN, max_iter=0).fit(frame[::-1])
    assert model.log_likelihood_ == pytest.approx(known_model().log_likelihood(X[:99]))
