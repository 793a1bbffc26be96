"""`Mixture` on real frames: inference, blanks, labels, priors, and other tools' answers."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from support import TEXTBOOK, agreement, blobs, needs_shared, never_falls, reference, table

from latentia import FitWarning, GaussianMixture, Mixture
from latentia.families import Binomial, Dirichlet, GammaPrior, NegativeBinomial, Poisson

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
PENGUINS, NOTICES = table("penguins.csv"), table("death_notices.csv")


def customers(n=900, blank=0.1):
    rng = np.random.default_rng(0)
    group = np.arange(n) % 3
    frame = pd.DataFrame(
        {
            "spend": rng.normal(np.array([20, 50, 80])[group], 7),
            "visits": rng.poisson(np.array([1, 9, 4])[group]),
            "member": np.where(rng.random(n) < np.array([0.1, 0.9, 0.5])[group], "yes", "no"),
            "region": np.where(rng.random(n) < 0.7, np.array(["north", "NA", "None"])[group], "west"),
        }
    )
    return frame.mask(rng.random(frame.shape) < blank), group


@pytest.fixture(scope="module")
def segments():
    return Mixture("auto", random_state=0).fit(customers()[0])


def test_types_are_inferred_and_shown_and_k_is_found(segments):
    frame, group = customers()
    assert segments.families_ == {
        "spend": "gaussian",
        "visits": "poisson",
        "member": "bernoulli",
        "region": "categorical",
    }
    assert segments.n_components_ == 3
    assert agreement(segments.predict(frame), group) > 0.95
    assert all(
        words in segments.summary() for words in ("low spend (19.", "member = yes", "region = NA", "poisson")
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f[f.columns[::-1]],
        lambda f: f.assign(more=1),
        pl.from_pandas,
        pa.Table.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda f: f.astype(object),
        lambda f: f.astype({"region": "category"}),
    ],
)
def test_any_frame_with_the_columns_gives_the_same_answer(segments, convert):
    frame, _ = customers()
    np.testing.assert_array_equal(segments.predict_proba(convert(frame)), segments.predict_proba(frame))


def test_polars_fits_and_samples_as_pandas_does(segments):
    model = Mixture(3, random_state=0).fit(pl.from_pandas(customers()[0]))
    assert model.log_likelihood_ == pytest.approx(segments.log_likelihood_, abs=1e-3)
    assert model.sample(5)[0].schema == {
        "spend": pl.Float64,
        "visits": pl.Int64,
        "member": pl.String,
        "region": pl.String,
    }


def test_a_missing_column_is_named(segments):
    with pytest.raises(ValueError, match="no column 'visits'"):
        segments.predict(customers()[0].drop(columns="visits"))


def test_an_unseen_level_is_missing_and_named(segments):
    rows = customers()[0][:3]
    with pytest.warns(FitWarning, match="'region'.*'Mars'"):
        found = segments.predict_proba(rows.assign(region="Mars"))
    np.testing.assert_array_equal(found, segments.predict_proba(rows.assign(region=None)))


def test_the_inference_rule():
    rng, n = np.random.default_rng(0), 300
    frame = pd.DataFrame(
        {
            "row": np.arange(n),
            "customer_id": rng.integers(10**6, size=n),
            "note": [f"text {i}" for i in range(n)],
            "when": pd.date_range("2020", periods=n),
            "same": 1.5,
            "nothing": np.nan,
            "grams": rng.integers(2700, 6300, n),
            "wait": rng.integers(43, 97, n),
            "day": rng.integers(1, 32, n),
            "dollars": rng.integers(2, size=n) * rng.integers(2000, size=n),
            "skewed": rng.lognormal(size=n),
            "rating": rng.integers(1, 6, n),
            "calls": rng.poisson(2, n),
            "flag": rng.random(n) < 0.5,
            "rater": rng.integers(1, 3, n),
        }
    )
    with pytest.warns(FitWarning, match="left out") as caught:
        model = Mixture().fit(frame)
    assert list(model.left_out_) == ["row", "customer_id", "note", "when", "same", "nothing"]
    assert len(caught) == 6
    expected = dict.fromkeys(["grams", "wait", "day"], "gaussian")
    assert model.families_ == expected | {
        "dollars": "hurdle gaussian",
        "skewed": "log_like",
        "rating": "ordinal",
        "calls": "poisson",
        "flag": "bernoulli",
        "rater": "bernoulli",
    }
    assert Mixture(family={"skewed": "lognormal", "wait": None}).fit(
        frame[["skewed", "wait", "day"]]
    ).families_ == {"skewed": "lognormal", "day": "gaussian"}


@pytest.mark.parametrize("spell", ["{:,.1f}".format, lambda x: f"{x:.1f}".replace(".", ",")])
def test_numbers_as_text_are_numbers(spell):
    numbers = np.random.default_rng(0).normal(1200, 300, 50).round(1)
    frame = pd.DataFrame({"amount": [*map(spell, numbers), "n/a", "NA", "#N/A"]})
    assert Mixture().fit(frame).means_.item() == pytest.approx(numbers.mean())
    frame.loc[7, "amount"] = "twelve"
    with pytest.raises(ValueError, match="'amount', row 7: 'twelve'"):
        Mixture().fit(frame)


@pytest.mark.parametrize(
    ("family", "bad"),
    [
        ("bernoulli", 0.5),
        ("bernoulli", 2),
        ("poisson", -1),
        ("poisson", 1.5),
        ("gamma", 0),
        ("lognormal", -2),
        (Binomial(3), 4),
    ],
)
def test_values_outside_the_support_are_named(family, bad):
    with pytest.raises(ValueError, match=f"'x0', row 2: {bad} is outside"):
        Mixture(family=family).fit([[1], [1], [bad]])


def test_two_coins():
    heads = table("two_coins.csv")[["heads"]]
    options = {"family": Binomial(trials=10), "init": {"probabilities": [0.6, 0.5]}, "fixed": "weights"}
    np.testing.assert_allclose(
        Mixture(2, **options, **TEXTBOOK, max_iter=1).fit(heads).probabilities_.ravel(),
        [0.7130122354, 0.5813393083],
        atol=1e-9,
    )
    model = Mixture(2, **options, tol=1e-15).fit(heads)
    np.testing.assert_allclose(model.probabilities_.ravel(), [0.7967890669, 0.5195831201], atol=1e-7)
    assert (model.log_likelihood_, model.n_parameters_) == pytest.approx((-9.79692429, 2))


def test_one_toss_a_row_is_not_identifiable():
    with pytest.warns(FitWarning, match="not identifiable"):
        Mixture(2, "bernoulli").fit(np.arange(50)[:, None] % 3 == 0)


def test_parameter_counts():
    rng = np.random.default_rng(0)
    assert Mixture(2, "categorical", n_init=1).fit(rng.integers([2, 3, 6], size=(200, 3))).n_parameters_ == 17
    assert (
        Mixture(4, "gaussian", "diag", n_init=1, random_state=0).fit(rng.normal(size=(900, 3))).n_parameters_
        == 27
    )


@pytest.mark.parametrize(
    ("X", "options", "best", "n_parameters"),
    [
        (table("carcinoma.csv"), {"n_components": 2}, -317.256837, 15),
        (table("carcinoma.csv"), {"n_components": 3}, -293.704979, 23),
        (table("carcinoma.csv"), {"n_components": 4}, -289.285849, 31),
        (NOTICES, {"n_components": 2}, -1989.945860, 3),
        (table("airquality.csv").iloc[:, :4], {"n_components": 1, "family": "gaussian"}, -2326.697383, 14),
        (
            PENGUINS.drop(columns=["species", "year"]),
            {
                "n_components": 3,
                "covariance_type": "diag",
                "family": dict.fromkeys(PENGUINS.select_dtypes(float), "gaussian"),
            },
            -5724.807382,
            35,
        ),
    ],
)
@pytest.mark.parametrize("seed", range(4))
def test_default_fits_reach_other_tools_best(X, options, best, n_parameters, seed):
    model = Mixture(**options, random_state=seed).fit(X, sample_weight="days" if X is NOTICES else None)
    assert model.log_likelihood_ == pytest.approx(best, abs=0.002)
    assert model.n_parameters_ == n_parameters


@needs_shared
@pytest.mark.parametrize("n_components", [1, 2, 3, 4])
def test_the_earthquake_mixtures(n_components):
    known = reference(f"earthquakes_poisson_mixture_k{n_components}")
    for seed in range(4):
        model = Mixture(n_components, "poisson", random_state=seed).fit(table("earthquakes.csv")[["count"]])
        assert (model.log_likelihood_, model.n_parameters_) == pytest.approx(
            (known["loglik"], known["n_free_parameters"]), abs=0.002
        )


@needs_shared
def test_digits_beat_the_stored_best():
    model = Mixture(10, "bernoulli", random_state=0).fit(
        table("mnist_5k.csv.gz").iloc[:, :784].to_numpy() > 127
    )
    assert model.log_likelihood_ > reference("mnist_5k_bernoulli_k10")["loglik"]
    assert model.n_parameters_ == 7849
    assert np.isfinite(model.predict_proba(np.ones((1, 784)))).all()


@pytest.mark.parametrize("family", [Poisson(exposure="days"), NegativeBinomial(exposure="days")])
def test_exposure_tells_the_inactive_from_the_new(family):
    rng = np.random.default_rng(0)
    days, rates = rng.integers(7, 366, 4000), rng.choice([0.0005, 0.02, 0.2], 4000, p=[0.25, 0.45, 0.3])
    model = Mixture(3, {"events": family}, random_state=0).fit(
        pd.DataFrame({"days": days, "events": rng.poisson(rates * days)})
    )
    np.testing.assert_allclose(model.weights_, [0.25, 0.45, 0.3], atol=0.04)
    np.testing.assert_allclose(model.rates_.ravel()[1:], [0.02, 0.2], rtol=0.06)


def test_trials_for_each_row():
    frame = pd.DataFrame({"hits": [1, 4, 0], "tries": [2, 10, 3]})
    model = Mixture(family={"hits": Binomial("tries")}).fit(frame)
    assert model.probabilities_.item() == pytest.approx(1 / 3)
    assert model.log_likelihood_ == pytest.approx(np.log(2 * 210) + 5 * np.log(1 / 3) + 10 * np.log(2 / 3))


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "multinomial"])
@pytest.mark.parametrize(
    "convert", [sparse.csr_array, sparse.coo_matrix, lambda X: X.astype(np.uint8), lambda X: X.astype(bool)]
)
def test_compact_storage_gives_the_same_fit(family, convert):
    rng = np.random.default_rng(0)
    X = (rng.random((3000, 100)) < rng.beta(0.5, 3, (3, 100))[np.arange(3000) % 3]).astype(float)
    dense, compact = (Mixture(3, family, n_init=1, random_state=0).fit(data) for data in (X, convert(X)))
    assert compact.log_likelihood_ == pytest.approx(dense.log_likelihood_, abs=1e-3)
    np.testing.assert_allclose(compact.score_samples(convert(X)), dense.score_samples(X), atol=1e-4)


def test_a_few_labels_name_the_components():
    X, truth = blobs()
    names = np.array([2, 0, 1])[truth]
    labels = np.where(np.arange(600) % 100 == 0, names, -1)
    assert (GaussianMixture(3, random_state=0).fit(X, labels=labels).predict(X) == names).mean() > 0.99


def test_all_labels_give_each_groups_own_estimates():
    X, labels = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 2
    np.testing.assert_allclose(
        GaussianMixture(2).fit(X, labels=labels).means_, [X[labels == k].mean(axis=0) for k in range(2)]
    )
    with pytest.raises(ValueError, match="label 2"):
        GaussianMixture(2).fit(X, labels=labels * 2)


@pytest.mark.parametrize(
    ("family", "prior", "name", "mode"),
    [
        ("poisson", GammaPrior(3, 2), "rates", (3 + 2) / (4 + 2)),
        ("exponential", GammaPrior(3, 2), "rates", (4 + 2) / (3 + 2)),
        ("bernoulli", {"bernoulli": Dirichlet([2, 5])}, "probabilities", (3 + 4) / (4 + 5)),
        ("categorical", {"categorical": Dirichlet(3)}, "probabilities", (3 + 2) / (4 + 4)),
    ],
)
def test_map_is_the_posterior_mode(family, prior, name, mode):
    assert Mixture(1, family, prior=prior).fit([[1], [1], [0], [1]]).parameters_[name][
        0, -1
    ] == pytest.approx(mode)


def test_weights_blanks_labels_priors_and_fixed_values_together():
    frame, group = customers()
    counts, labels = np.arange(900) % 4, np.where(np.arange(900) < 20, group, -1)
    options = {"prior": "auto", "init": {"rates": [1, 9, 4]}, "fixed": ["rates"], "random_state": 0}
    weighted = Mixture(3, **options).fit(frame, sample_weight=counts, labels=labels)
    repeated = Mixture(3, **options).fit(frame.loc[frame.index.repeat(counts)], labels=labels.repeat(counts))
    assert never_falls(weighted.history_)
    assert weighted.rates_.ravel().tolist() == [1, 9, 4]
    assert (weighted.predict(frame) == group).mean() > 0.95
    np.testing.assert_allclose(weighted.predict_proba(frame), repeated.predict_proba(frame), atol=1e-6)


def test_columns_never_seen_together_are_shrunk():
    X = np.random.default_rng(0).normal(size=(200, 3))
    X[:100, 0], X[100:, 1] = np.nan, np.nan
    with pytest.warns(FitWarning, match="shrunk.*observed together"):
        model = GaussianMixture().fit(X)
    assert model.converged_
    assert abs(model.covariances_[0, 0, 1]) < 0.1
