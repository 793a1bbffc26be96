"""Hidden Markov models with covariates, lags and changes, and sequences as people hold them."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter
from scipy.special import logsumexp, softmax
from support import agreement, needs_shared, never_falls, table

import latentia
from latentia import HMM, FitWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::latentia.FitWarning")


def regimes(n_steps, stay=0.98, n_states=2, seed=0):
    rng = np.random.default_rng(seed)
    return np.cumsum((rng.random(n_steps) > stay) * rng.integers(1, n_states, n_steps)) % n_states, rng


def autoregression(shocks, slope):
    return lfilter([1], [1, -slope], shocks)[:, None]


def driven(n_steps=400):
    """A high covariate leads into the high state."""
    rng = np.random.default_rng(0)
    z, states = rng.normal(size=n_steps), [0]
    for pull in z[1:]:
        states.append(rng.logistic() < 3 * states[-1] - 1.5 + 1.5 * pull)
    return pd.DataFrame({"y": rng.normal(2.5 * np.array(states)), "z": z})


def test_driven_transitions_agree_with_every_path_enumerated():
    rows = driven()
    model = HMM(2, "gaussian", covariates="z", n_init=2, random_state=0).fit(rows)
    assert never_falls(model.history_)
    assert model.n_parameters_ == 9
    np.testing.assert_allclose(model.transition_coefficients_[:, 1], [[-1.5, 1.5], [1.5, 1.5]], atol=0.6)

    few, paths = rows[:7], np.array(list(product((0, 1), repeat=7)))
    moves = softmax(model.transition_coefficients_ @ np.c_[np.ones(7), few.z].T, axis=1)
    emitted = stats.norm.logpdf(
        few.y.to_numpy(), model.means_[paths, 0], np.sqrt(model.covariances_[paths, 0, 0])
    )
    joint = np.log(model.startprob_[paths[:, 0]]) + emitted.sum(axis=1)
    joint += np.log(moves[paths[:, :-1], paths[:, 1:], np.arange(1, 7)]).sum(axis=1)
    assert model.log_likelihood(few) == pytest.approx(logsumexp(joint)) == model.score_samples(few).sum()
    assert model.decode(few)[0] == pytest.approx(joint.max())
    assert (model.predict(few) == paths[joint.argmax()]).all()
    np.testing.assert_allclose(model.predict_proba(few)[:, 1], softmax(joint) @ paths, atol=1e-12)

    filtered = model.filter(few)
    np.testing.assert_allclose(model.filter(few[4:], previous=filtered[3]), filtered[4:])
    assert model.expected(few).y[6] == pytest.approx(filtered[5] @ moves[..., 6] @ model.means_[:, 0])
    ahead = model.forecast(few[:6], future=few[6:][["z"]])
    np.testing.assert_allclose(ahead.states[0, 0], filtered[5] @ moves[..., 6])
    with pytest.raises(InputError, match="needs 'z' for the steps to come"):
        model.forecast(few)


def test_the_chain_begins_afresh_at_a_blank_covariate(tmp_path):
    rows = driven()
    gapped = rows.assign(z=rows.z.mask(rows.index.isin([0, 150])))
    make = HMM(2, "gaussian", covariates="z", prior="auto", n_init=2, random_state=0)
    cut = make.fit(rows, lengths=[150, 250]).log_likelihood_
    with pytest.warns(FitWarning, match="blank in 1 row, where the chain begins afresh"):
        assert make.fit(gapped).log_likelihood_ == pytest.approx(cut, abs=0.02)
    make.save(tmp_path / "model")
    loaded = latentia.load(tmp_path / "model")
    assert (loaded.predict_proba(gapped) == make.predict_proba(gapped)).all()
    assert cut < loaded.partial_fit(gapped).log_likelihood(gapped) < cut + 1  # More rows outweigh the prior.


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_lags_equal_the_hand_made_ones(family):
    states, rng = regimes(300)
    rows = pd.DataFrame({"who": np.repeat(["a", "b", "c"], 100), "y": rng.poisson(3 + 6 * states)})
    by_hand = rows.assign(**{f"y{lag}": rows.groupby("who").y.shift(lag) for lag in (1, 2)})
    model = HMM(2, family, lags=2, id="who", n_init=4, random_state=0).fit(rows)
    assert model.predictor_names_ == ["intercept", "y[t-1]", "y[t-2]"]
    assert not model.notes_
    for own in (by_hand, by_hand.dropna()):
        theirs = HMM(2, family, predictors=["y1", "y2"], id="who", n_init=4, random_state=0).fit(own)
        assert (theirs.log_likelihood_, theirs.bic(own)) == pytest.approx(
            (model.log_likelihood_, model.bic(rows)), abs=1e-3
        )
    np.testing.assert_allclose(model.predict_proba(rows)[own.index], theirs.predict_proba(own), atol=1e-2)
    assert (model.predict(rows)[:2] == model.predict(rows)[2]).all()
    assert model.score_sequences(rows).sum() == pytest.approx(model.log_likelihood_)

    filtered = model.filter(rows[:100])
    np.testing.assert_allclose(model.filter(rows[48:100], previous=filtered[49])[2:], filtered[50:])
    with pytest.raises(InputError, match="conditional on 2 earlier rows"):
        model.filter(rows[50:51], previous=filtered[49])


def test_an_autoregressions_forecasts_samples_and_errors_are_the_textbooks(tmp_path):
    series = 10 + autoregression(np.random.default_rng(0).normal(size=500), 0.7)
    HMM(1, "gaussian", lags=1).fit(series).save(tmp_path / "model")
    model = latentia.load(tmp_path / "model")
    (intercept, slope), variance = model.coefficients_[0, 0], model.covariances_.item()
    mean, steps = intercept / (1 - slope), np.arange(1, 6)

    ahead = model.forecast(series, 5, level=0.9)
    centres, deviations = (
        mean + slope**steps * (series[-1] - mean),
        np.sqrt(variance * (1 - slope ** (2 * steps)) / (1 - slope**2)),
    )
    np.testing.assert_allclose(ahead.means["x0"][0], centres, atol=0.04)
    np.testing.assert_allclose(
        np.array(ahead.intervals["x0"])[:, 0], stats.norm.interval(0.9, centres, deviations), atol=0.08
    )

    drawn = model.sample(1500, random_state=0)[0][:, 0]
    assert np.corrcoef(drawn[1:], drawn[:-1])[0, 1] == pytest.approx(slope, abs=0.06)
    errors = model.bootstrap(series, 100, random_state=0).standard_errors["coefficients"]
    assert errors[0, 0, 1] == pytest.approx(np.sqrt((1 - slope**2) / 500), rel=0.25)


def test_intervals_without_lags_are_the_mixtures_quantiles():
    states, rng = regimes(400, 0.9)
    series = rng.normal(5 * states)[:, None]
    model = HMM(2, "gaussian", n_init=2, random_state=0).fit(series)
    chances, means = ahead = model.forecast(series, 3, lengths=[150, 250])
    for ends, tail in zip(ahead.intervals["x0"], (0.025, 0.975), strict=True):
        below = stats.norm.cdf(ends[..., None], model.means_[:, 0], np.sqrt(model.covariances_[:, 0, 0]))
        np.testing.assert_allclose(np.vecdot(chances, below), tail, atol=0.005)
    np.testing.assert_allclose(means["x0"], chances @ model.means_[:, 0])


@pytest.mark.parametrize("n_sequences", [1, 40])
def test_the_bootstrap_gives_a_transitions_binomial_or_cluster_robust_error(n_sequences):
    states, rng = regimes(1200, 0.8)
    series, lengths = rng.normal(20 * states)[:, None], [1200 // n_sequences] * n_sequences
    model = HMM(2, "gaussian", n_init=2, random_state=0).fit(series, lengths=lengths)
    errors = model.bootstrap(series, 100, lengths=lengths, random_state=0).standard_errors
    steps = states.reshape(n_sequences, -1)
    visits, stays = (steps[:, :-1] == 0).sum(axis=1), ((steps[:, :-1] == 0) & (steps[:, 1:] == 0)).sum(axis=1)
    chance = stays.sum() / visits.sum()
    variance = (
        chance * (1 - chance) * visits.sum() if n_sequences == 1 else ((stays - chance * visits) ** 2).sum()
    )
    assert errors["transmat"][0, 0] == pytest.approx(np.sqrt(variance) / visits.sum(), rel=0.2)


@pytest.mark.parametrize("kind", ["differences", "returns"])
def test_changes_equal_the_hand_made_ones_with_their_jacobian(kind, tmp_path):
    states, rng = regimes(400)
    prices = pd.DataFrame({"price": 100 * np.exp(np.cumsum(rng.normal(0, 0.005 + 0.02 * states)))})
    by_hand = (np.log(prices) if kind == "returns" else prices).diff()[1:]
    make = HMM(2, "gaussian", n_init=2, random_state=0)
    theirs = make.fit(by_hand).log_likelihood_ - np.log(prices.price[1:]).sum() * (kind == "returns")
    make.set_params(changes=kind).fit(prices).save(tmp_path / "model")
    model = latentia.load(tmp_path / "model")
    assert model.log_likelihood_ == pytest.approx(theirs, abs=1e-3) == model.score_samples(prices).sum()

    ahead, last = model.forecast(prices, 2), prices.price.iloc[-1]
    assert (
        ahead.intervals["price"][0][0, 1]
        < ahead.intervals["price"][0][0, 0]
        < last
        < ahead.intervals["price"][1][0, 0]
    )
    following = pd.DataFrame({"price": [*prices.price, np.nan]})
    assert model.expected(following).price.iloc[-1] == pytest.approx(ahead.means["price"][0, 0], rel=1e-3)


@pytest.mark.parametrize(("slope", "n_steps"), [(0.9, 1000), (0.6, 300), (-0.7, 300)])
def test_an_autocorrelated_series_is_one_state(slope, n_steps):
    series = 50 + autoregression(np.random.default_rng(0).standard_t(5, n_steps), slope)
    model = HMM("auto", random_state=0).fit(series)
    assert (model.n_components_, model.arguments_["lags"]) == (1, 1)
    assert "autoregressive" in model.summary()
    assert HMM(**model.arguments_).fit(series).log_likelihood_ == pytest.approx(model.log_likelihood_)


@pytest.mark.parametrize(
    ("draw", "lags"),
    [
        (lambda states, shocks: (2.5 * states + shocks)[:, None], 0),
        (lambda states, shocks: ((1 + 3 * states) * shocks)[:, None], 0),
        (lambda states, shocks: autoregression(2.5 * states + shocks, 0.8), 1),
        (lambda states, shocks: 20 * states[:, None] + autoregression(shocks, 0.85), 0),
    ],
)
def test_real_regimes_are_still_found(draw, lags):
    states, rng = regimes(1500, 0.985)
    model = HMM("auto", random_state=0).fit(series := draw(states, rng.normal(size=1500)))
    assert (model.n_components_, model.arguments_.get("lags", 0)) == (2, lags)
    assert agreement(model.predict(series), states) > 0.95


def test_heavy_tails_alone_are_no_regime():
    assert (
        HMM("auto", random_state=0).fit(np.random.default_rng(0).standard_t(3, (1500, 1))).n_components_ == 1
    )


def test_prices_get_regimes_of_their_changes():
    states, rng = regimes(1500, 0.99)
    prices = 20 * np.exp(np.cumsum(rng.normal(0.001, 0.005 + 0.02 * states)))[:, None]
    with pytest.warns(FitWarning, match="the states describe its changes, as log returns"):
        model = HMM("auto", random_state=0).fit(prices)
    assert agreement(model.predict(prices), states) > 0.95
    assert "volatile" in model.summary()
    assert "steady" in model.summary()
    assert HMM(**model.arguments_).fit(prices).log_likelihood_ == pytest.approx(
        model.log_likelihood_, abs=1e-3
    )
    assert "changes" not in HMM(2, lags=0, n_init=1, random_state=0).fit(prices).arguments_


def test_days_on_which_a_market_is_closed_are_no_regime():
    states, rng = regimes(1200)
    is_open = rng.random((1200, 1)) > 0.04
    returns = rng.normal(size=(1200, 2)) * np.array([0.008, 0.016])[states, None] * is_open
    prices = 100 * np.exp(returns.cumsum(axis=0))
    model = HMM("auto", random_state=0).fit(prices)
    assert model.n_components_ == 2
    assert agreement(model.predict(prices), states) > 0.7


@needs_shared
def test_the_sp500_has_calm_and_volatile_spells():
    closes = table("messy/sp500_daily.csv.gz")
    model = HMM("auto", random_state=0).fit(closes)
    volatile = model.predict(closes) == model.covariances_.argmax()
    by_year = pd.Series(volatile).groupby(closes.Date.str[-4:]).mean()
    assert model.n_components_ <= 4
    assert by_year["2008"] > 0.6
    assert by_year["2017"] < 0.05


def dna(n_steps=2000):
    states, rng = regimes(n_steps, 0.99)
    chances = np.array([[0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.4, 0.1]])[states]
    return (rng.random((n_steps, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1), states


def test_symbols_in_any_form_are_one_sequence():
    codes, states = dna()
    letters = np.array(list("ACGT"))[codes]
    words = [f"{letter}-base" for letter in letters]
    forms = [
        codes[:, None],
        codes[:, None] + 1,
        codes.tolist(),
        "".join(letters),
        letters.tolist(),
        letters,
        words,
    ]
    paths = [HMM(2, random_state=0).fit(own).predict(own) for own in forms]
    assert agreement(paths[0], states) > 0.9
    assert all(agreement(own, paths[0]) == 1 for own in paths)


def test_several_sequences_in_any_form():
    states, rng = regimes(120, 0.9)
    rows, make = rng.normal(4 * states[:, None], size=(120, 2)), HMM(2, "gaussian", n_init=2, random_state=0)
    even, uneven, frame = np.split(rows, 3), np.split(rows, [30, 100]), pd.DataFrame(rows, columns=["a", "b"])
    for stacked, lengths, forms in [
        (rows, [40] * 3, [even, np.array(even), [own.tolist() for own in even]]),
        (rows, [30, 70, 20], [uneven, [frame[:30], frame[30:100][["b", "a"]], frame[100:]]]),
        (rows[:, :1], [40] * 3, [[own[:, 0] for own in even]]),
        (rows[:, :1], [30, 70, 20], [[own[:, 0].tolist() for own in uneven]]),
    ]:
        scores = make.fit(stacked, lengths=lengths).score_sequences(stacked, lengths)
        assert scores[0] == pytest.approx(make.log_likelihood(stacked[: lengths[0]]))
        for own in forms:
            np.testing.assert_allclose(make.fit(own).score_sequences(own), scores)

    texts = ["".join("ACGT"[code] for code in part) for part in np.split(dna()[0], 10)]
    model = HMM(2, n_init=2, random_state=0).fit(texts)
    assert len(model.predict(texts)) == 2000
    assert len(model.score_sequences(["AT", "AT", "AT", "AT"])) == 4
    with pytest.raises(InputError, match="Sequence 1 is empty"):
        model.predict(["ACGT", ""])


@pytest.mark.parametrize("as_words", [False, True])
def test_a_large_alphabet(as_words, tmp_path):
    states, rng = regimes(15_000, 0.95)
    symbols = np.choose(
        states, [rng.choice(1500, 15_000, p=own) for own in rng.dirichlet(np.full(1500, 0.3), 2)]
    )
    series = [f"w{code}" for code in symbols] if as_words else symbols[:, None]
    HMM(2, random_state=0).fit(series).save(tmp_path / "model")
    model = latentia.load(tmp_path / "model")
    assert model.families_ == {"x0": "categorical"}
    assert agreement(model.predict(series), states) > 0.95

    shares = model.predict_proba(series).T @ pd.get_dummies(np.ravel(series))[model.levels_["x0"]].to_numpy()
    np.testing.assert_allclose(model.probabilities_, shares / shares.sum(axis=1, keepdims=True), atol=1e-5)


def test_whole_measurements_are_no_alphabet_and_the_limit_is_stated():
    rng = np.random.default_rng(0)
    minutes = np.where(
        rng.random(5000) < 0.5, 5 * np.rint(rng.exponential(15, 5000)), np.rint(rng.exponential(75, 5000))
    )
    assert "categorical" not in HMM(1).fit(minutes[:, None]).families_.values()
    with pytest.raises(InputError, match="more than 100,000 levels"):
        HMM(2, "categorical").fit(np.arange(100_001)[:, None])


@pytest.mark.parametrize("n_states", [8, 12])
def test_left_to_right_reaches_the_start_from_equal_slices(n_states):
    rng = np.random.default_rng(n_states)
    centres = rng.normal(0, 1.5, (n_states, 2))
    sequences = [rng.normal(np.repeat(centres, rng.geometric(0.3, n_states), axis=0)) for _ in range(30)]
    structure = {"startprob": np.eye(n_states)[0], "transmat": np.eye(n_states) + np.eye(n_states, k=1)}
    structure["transmat"] /= structure["transmat"].sum(axis=1, keepdims=True)
    means = np.mean(
        [[part.mean(axis=0) for part in np.array_split(own, n_states)] for own in sequences], axis=0
    )
    sliced = HMM(n_states, "gaussian", "diag", init=structure | {"means": means}).fit(sequences)

    for given in ({"init": structure}, {"transitions": "left_to_right"}):
        model = HMM(n_states, "gaussian", "diag", random_state=0, **given).fit(sequences)
        assert model.log_likelihood_ > sliced.log_likelihood_ - 1e-3
        assert ((model.transmat_ > 0) == (structure["transmat"] > 0)).all()
        assert model.startprob_[0] == 1


@pytest.mark.parametrize("as_text", [False, True])
def test_the_newest_rows_first_are_put_in_time_order(as_text):
    dates = pd.date_range("2020-01-01", periods=90)
    rows = pd.DataFrame({"day": dates.strftime("%d %b %Y") if as_text else dates})
    rows["y"] = np.random.default_rng(0).normal(np.tile(np.repeat([0, 5, 10], 5), 6))
    forward = HMM(3, {"y": "gaussian"}, n_init=2, random_state=0).fit(rows)
    with pytest.warns(FitWarning, match="By 'day' the newest rows come first"):
        model = HMM(3, {"y": "gaussian"}, n_init=2, random_state=0).fit(rows[::-1])
    np.testing.assert_allclose(model.transmat_, forward.transmat_)
    assert (model.predict(rows[::-1]) == forward.predict(rows)[::-1]).all()


@pytest.mark.parametrize("form", ["index", "list", "file"])
def test_the_newest_rows_first_in_other_forms(form, tmp_path):
    rows = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=90), "unit": 1})
    rows["y"] = np.random.default_rng(0).normal(np.tile(np.repeat([0, 5, 10], 5), 6))
    rows[::-1].to_parquet(tmp_path / "rows.parquet", index=False)
    given = {"index": rows[::-1].set_index("day"), "list": [rows[::-1]], "file": tmp_path / "rows.parquet"}
    model = HMM(3, {"y": "gaussian"}, id="unit" if form == "file" else None, n_init=2, random_state=0)
    low, middle, high = model.fit(given[form]).means_.ravel().argsort()
    assert model.transmat_[low, middle] > 0.15 > 0.01 > model.transmat_[low, high]


def test_a_forecast_needs_the_values_that_it_goes_on_from():
    values = autoregression(np.random.default_rng(0).normal(size=80), 0.7)
    model = HMM(1, "gaussian", lags=1).fit(values)
    with pytest.raises(InputError, match="last 1 value of 'x0', which sequence 0 lacks"):
        model.forecast(np.r_[values, [[np.nan]]], 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": -1}, "lags"),
        ({"lags": 10**6}, "at most 400"),
        ({"lags": 400}, "No row is left"),
        ({"changes": "ratios"}, "changes"),
        ({"changes": "returns"}, "'y', row .* has no return"),
        ({"transitions": "backward"}, "transitions"),
        ({"transitions": "left_to_right", "init": {"transmat": np.full((2, 2), 0.5)}}, "allows what"),
        (
            {"covariates": "z", "fixed": "transmat", "init": {"transmat": np.eye(2)}},
            "Fix transition_coefficients",
        ),
    ],
)
def test_what_cannot_be_fitted_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        HMM(2, "gaussian", **options).fit(driven())
