"""What `family="auto"` makes of real columns, and how many groups it finds."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from support import SHARED, needs_shared

import latentia
from latentia import HMM, GaussianMixture, InputError, Mixture
from latentia.fitting.automatic.recodings import coded_recodings, monotone_recodings
from latentia.fitting.automatic.scales import spikes
from latentia.fitting.automatic.separation import Separation

pytestmark = pytest.mark.filterwarnings("ignore::latentia.FitWarning")

REGIMES = np.repeat(np.arange(40) % 2, 25)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def automatic(X, kind=Mixture, **fit_options):
    return kind("auto", random_state=0).fit(X, **fit_options)


def found(model, X, truth):
    return adjusted_rand_score(truth, model.predict(X))


def has_note(model, words):
    return any(words in note for note in model.notes_)


def survey(rng, n_points=5):
    classes = rng.choice(3, 900, p=[0.5, 0.3, 0.2])
    leanings = np.array([[-1] * 8, [1] * 4 + [-1] * 4, [1] * 8])[classes] * n_points / 4
    answers = (n_points - 1) / 2 + leanings + rng.normal(0, n_points / 5, (900, 8))
    return np.rint(answers).clip(0, n_points - 1), classes


# Families


@pytest.mark.parametrize("n_points", [3, 5, 7, 11])
def test_the_origin_of_a_scales_codes_changes_nothing(rng, n_points):
    answers, classes = survey(rng, n_points)
    from_zero, from_one = automatic(answers), automatic(answers + 1)
    assert set(from_zero.families_.values()) <= {"ordinal", "categorical"}
    assert np.array_equal(from_zero.predict(answers), from_one.predict(answers + 1))
    assert from_zero.n_components_ == 3
    assert found(from_zero, answers, classes) > 0.8


def test_codes_without_an_order_are_categorical(rng):
    groups = rng.integers(2, size=800)
    regions = np.where(groups, rng.choice([1, 3, 5], 800), rng.choice([1, 2, 4], 800))
    table = pd.DataFrame({"spend": rng.normal(6 * groups), "region": regions})
    assert automatic(table).families_ == {"spend": "gaussian", "region": "categorical"}


@pytest.mark.parametrize("name", ["employees", "n_employees", "employee_count"])
def test_a_name_changes_no_family(rng, name):
    model = automatic(pd.DataFrame({name: np.rint(rng.normal(rng.choice([200, 900], 600), 50))}))
    assert (model.families_, model.n_components_) == ({name: "gaussian"}, 2)


def test_overdispersed_counts_in_two_regimes_are_two_states(rng):
    counts = rng.negative_binomial(3, 3 / (3 + np.array([5, 20])[REGIMES]))[:, None]
    model = automatic(counts, HMM)
    assert (model.families_, model.n_components_) == ({"x0": "negative_binomial"}, 2)


def test_counts_that_only_their_groups_disperse_are_poisson(rng):
    model = automatic(rng.poisson(rng.choice([2, 18], (1000, 1))))
    assert (model.families_, model.n_components_) == ({"x0": "poisson"}, 2)


def test_lognormal_groups_beside_a_column_of_zeros(rng):
    groups = rng.integers(3, size=1500)
    table = pd.DataFrame(rng.lognormal(1.8 * groups[:, None], 0.4, (1500, 2)), columns=["spend", "income"])
    table["refunds"] = rng.lognormal(2, 1, 1500) * (rng.random(1500) < 0.2)
    model = automatic(table)
    assert model.families_ == {"spend": "log_like", "income": "log_like", "refunds": "hurdle log_like"}
    assert model.n_components_ == 3
    assert found(model, table, groups) > 0.95
    assert model.log_likelihood_ == pytest.approx(model.score_samples(table).sum())
    assert (model.sample(5000)[0]["refunds"] == 0).mean() == pytest.approx(0.8, abs=0.03)


def test_skew_that_groups_cause_gets_no_scale(rng):
    groups = rng.random(2000) < 0.1
    X = rng.normal(size=(2000, 2)) + np.outer(groups, [5, 0])
    model = automatic(X)
    assert set(model.families_.values()) == {"gaussian"}
    assert found(model, X, groups) > 0.9


def test_a_cap_is_a_point_mass(rng):
    groups = rng.integers(2, size=1000)
    X = np.c_[rng.normal(50, 10, 1000).clip(max=58), rng.normal(7 * groups)]
    model = automatic(X)
    assert (model.families_["x0"].split()[0], model.n_components_) == ("hurdle", 2)
    np.testing.assert_allclose(model.point_masses_, 0.21, atol=0.05)


def test_a_rounded_peak_is_no_spike(rng):
    for values in (np.rint(rng.normal(0, 3, 5000)), np.rint(rng.exponential(8, 5000))):
        assert spikes(values, np.ones(5000)) == ()


def test_a_few_values_with_a_top_code_get_no_scale(rng):
    years = rng.choice(
        [0.125, 0.417, 0.75, 1.5, 4, 7, 10, 15], (600, 1), p=[0.02, 0.02, 0.05, 0.15, 0.17, 0.14, 0.11, 0.34]
    )
    assert Mixture(1).fit(years).families_ == {"x0": "gaussian"}


def test_means_of_ratings_make_no_spikes(rng):
    profiles = rng.integers(3, size=900)
    ratings = np.rint(rng.normal(np.array([2, 3, 4.2])[profiles, None, None], 0.7, (900, 3, 4))).clip(1, 5)
    ratings[rng.random(ratings.shape) < 0.0015] = np.nan
    model = Mixture(3, random_state=0).fit(means := np.nanmean(ratings, axis=2))
    assert min(marginal.deviations.min() for marginal in model.model_.marginals) > 0.25
    assert found(model, means, profiles) > 0.9


def test_one_exact_zero_is_no_obstacle_and_the_error_offers_a_hurdle(rng):
    steps = rng.gamma(3, np.array([1, 15])[REGIMES])[:, None]
    steps[7] = 0
    assert automatic(steps, HMM).n_components_ == 2
    for family in ("gamma", "lognormal"):
        with pytest.raises(InputError, match=r"row 7: 0 is outside .*Hurdle"):
            HMM(2, family).fit(steps)


def test_units_change_no_choice(rng):
    groups = rng.integers(2, size=600)
    X = np.c_[rng.lognormal(2.5 * groups, 0.5), rng.gamma(2, 1, 600) * (rng.random(600) < 0.6)]
    plain, scaled = automatic(X), automatic(X * [1e6, 1e-3])
    assert plain.families_ == scaled.families_
    assert np.array_equal(plain.predict(X), scaled.predict(X * [1e6, 1e-3]))


def test_starting_values_keep_the_plain_model(rng):
    X = rng.lognormal(2 * rng.integers(2, size=(400, 1)), 0.6, (400, 2))
    model = Mixture(2, init={"means": [[1, 1], [9, 9]]}).fit(X)
    assert (set(model.families_.values()), model.covariance_type_) == ({"gaussian"}, "full")


def test_a_warm_start_keeps_the_choices(rng):
    X = rng.lognormal(3 * rng.integers(2, size=(800, 1)), 0.6, (800, 2))
    model = Mixture(2, warm_start=True, random_state=0).fit(X[:400])
    before = model.arguments_["family"]
    assert model.fit(X[400:]).arguments_["family"] == before
    assert model.families_["x0"] == "log_like"


# Recodings


def test_a_recoding_counts_once(rng):
    classes = rng.integers(1, 4, 500)
    table = pd.DataFrame({"pclass": classes, "fare": rng.normal(90 - 25 * classes, 5)})
    twice = table.assign(**{"class": np.array(["First", "Second", "Third"])[classes - 1]})
    model = automatic(twice)
    assert model.left_out_ == {"class": "it is a recoding of 'pclass'"}
    assert has_note(model, "recoding of 'pclass'")
    assert model.log_likelihood_ == pytest.approx(automatic(table).log_likelihood_)


def test_the_coarser_of_two_codings_goes(rng):
    towns = rng.integers(12, size=300).astype(float)
    assert coded_recodings(np.array([towns // 4, towns, rng.integers(3, size=300)])) == {0: 1}


def test_an_agreement_that_could_be_luck_is_no_recoding():
    assert coded_recodings(np.array([[0.0, 0, 1, 1, 0, 1], [0, 0, 1, 1, 2, 3]])) == {}


def test_a_logarithm_or_a_reciprocal_is_a_recoding(rng):
    x = rng.lognormal(size=100)
    assert monotone_recodings(np.array([x, rng.random(100), np.log(x), 1 / x])) == {2: 0, 3: 0}


def test_a_relation_that_holds_only_beyond_a_hurdle_leaves_no_column_out(rng):
    is_buyer, age = rng.random(500) < 0.3, rng.normal(size=500)
    table = pd.DataFrame({"age": age, "spend": np.where(is_buyer, rng.normal(50, 5, 500), 0)})
    table["score"] = np.where(is_buyer, 2 * age, rng.normal(20, 5, 500))
    assert automatic(table).left_out_ == {}


# The number of groups


@pytest.mark.parametrize(
    "draw",
    [
        lambda r, n: r.normal(size=(n, 3)),
        lambda r, n: r.random((n, 2)),
        lambda r, n: r.exponential(size=(n, 1)),
        lambda r, n: np.exp(r.normal(size=(n, 1)) + 0.5 * r.normal(size=(n, 3))),
        lambda r, n: r.gamma(1.5, 1, (n, 1)) + r.gamma(1, 1, (n, 4)),
        lambda r, n: r.normal(size=(n, 4)) / np.sqrt(r.gamma(1.5, 1, (n, 1))),
        lambda r, n: r.pareto(1.5, (n, 2)),
        lambda r, n: r.negative_binomial(1, 0.1, (n, 2)),
    ],
    ids=["normal", "flat", "exponential", "lognormal", "gamma", "student", "pareto", "counts"],
)
@pytest.mark.parametrize("n_rows", [400, 20_000])
def test_one_population_is_one_and_says_so(rng, draw, n_rows):
    model = automatic(draw(rng, n_rows))
    assert model.n_components_ == 1
    assert has_note(model, "No groups were found")


@pytest.mark.parametrize("n_rows", [300, 3000, 100_000])
def test_more_rows_of_the_same_skewed_groups_are_not_more_groups(rng, n_rows):
    X = np.array([[0, 0], [10, 0], [0, 10]])[rng.integers(3, size=n_rows)] + rng.gamma(2, 1, (n_rows, 2))
    assert automatic(X).n_components_ == 3


def test_bic_is_plain_bic_when_asked_for(rng):
    X = rng.random((2000, 1))
    model = Mixture("auto", criterion="bic", random_state=0).fit(X)
    assert model.n_components_ > 1
    assert model.bic(X) == pytest.approx(min(row["bic"] for row in model.selection_))


@pytest.mark.parametrize("layout", ["grid", "line", "scattered"])
def test_forty_separate_clusters_are_forty(rng, layout):
    numbers = np.arange(40)
    centres = {
        "grid": np.c_[numbers % 8, numbers // 8] * 12,
        "line": numbers[:, None] * 12,
        "scattered": rng.normal(0, 20, (40, 5)),
    }[layout]
    assert automatic(rng.normal(centres[rng.integers(40, size=4000)])).n_components_ == 40


def test_a_group_of_one_row_in_a_thousand_is_found(rng):
    groups = np.r_[np.full(20, 2), rng.integers(2, size=19_980)]
    X = rng.normal(np.array([[0, 0, 0], [6, 0, 0], [3, 9, 0]])[groups])
    np.testing.assert_allclose(np.sort(automatic(X).weights_), [0.001, 0.5, 0.5], rtol=0.06)


@pytest.mark.parametrize("kind", [Mixture, GaussianMixture])
@pytest.mark.parametrize("seed", range(5))
def test_thirty_rare_rows_are_found_whatever_the_seed(rng, kind, seed):
    groups = rng.permutation(np.r_[np.full(30, 2), rng.integers(2, size=199_970)])
    X = rng.normal(np.array([[0, 0, 0], [6, 0, 0], [0, 0, 12]])[groups]) * [1, 20_000, 1]
    assert kind(3, random_state=seed).fit(X).weights_.min() == pytest.approx(30 / 200_000, rel=0.05)


@pytest.mark.parametrize("kind", [Mixture, GaussianMixture])
@pytest.mark.parametrize("mean_weight", [1 / 400, 2500])
def test_the_scale_of_weights_changes_no_count(rng, kind, mean_weight):
    X, weights = rng.normal(5 * rng.integers(2, size=(400, 1)), 1, (400, 2)), rng.uniform(0.5, 1.5, 400)
    model = kind(range(1, 5), random_state=0).fit(X, sample_weight=weights * mean_weight)
    assert model.n_components_ == 2
    assert "taken as relative: the evidence is that of 400 rows" in model.summary()


def test_a_wide_table_is_fitted(rng):
    groups = rng.integers(3, size=150)
    X = rng.normal(0.5 * rng.normal(size=(3, 2100))[groups])
    assert found(automatic(X), X, groups) == 1


def test_related_columns_without_groups_get_segments_and_a_note(rng):
    model = automatic(np.rint(2 + rng.normal(size=(1500, 1)) + rng.normal(0, 0.9, (1500, 6))).clip(0, 4))
    assert 2 <= model.n_components_ <= 4
    assert has_note(model, "cut a continuum")


def test_a_refusal_of_degenerate_fits_names_the_column(rng):
    table = pd.DataFrame(
        {"age": rng.normal(40, 9, 600), "debt": rng.gamma(9, 1, 600) * (rng.random(600) < 0.4)}
    )
    assert has_note(GaussianMixture(range(1, 4), random_state=0).fit(table), "where 'debt' is 0")


def test_the_separation_of_two_normal_clouds_is_their_distance(rng):
    groups = np.arange(20_000) % 2
    points = np.array([[1, 0], [0.9, 0.1]]) @ (rng.normal(size=(2, 20_000)) + np.outer([3, 4], groups))
    separation = Separation(points, np.array([1.0 - groups, groups]), np.ones(20_000))
    assert separation.least == pytest.approx(5, rel=0.03)
    assert separation.is_distinct


# What the user is told


def test_a_blank_row_is_flagged(rng):
    X = rng.normal(6 * rng.integers(2, size=(200, 1)), 1, (200, 2))
    X[3], X[4, 0] = np.nan, np.nan
    model = automatic(X)
    assert np.flatnonzero(model.predict(X) < 0).tolist() == [3]
    assert has_note(model, "Every cell is blank in 1 row")


@pytest.fixture
def customers(rng):
    keen = rng.random(1200) < 0.4
    return pd.DataFrame(
        {
            "customer_id": np.arange(1200),
            "spend": rng.lognormal(3 + 2.5 * keen, 0.6),
            "refunds": rng.gamma(2, 9, 1200) * (rng.random(1200) < 0.3),
            "visits": rng.negative_binomial(2, 2 / (2 + 2 + 9 * keen)),
            "stars": rng.binomial(4, 0.3 + 0.4 * keen) + 1,
            "plan": np.where(rng.random(1200) < 0.2 + 0.6 * keen, 2, 1),
            "size": pd.Categorical.from_codes(
                rng.binomial(2, 0.3 + 0.4 * keen), ["S", "M", "L"], ordered=True
            ),
        }
    )


def test_the_arguments_fit_the_same_model_again(customers):
    model = automatic(customers)
    again = Mixture(**model.arguments_, random_state=1).fit(customers)
    assert again.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=0.01)
    assert again.n_parameters_ == model.n_parameters_
    assert np.array_equal(again.predict(customers), model.predict(customers))


def test_the_arguments_of_a_chain_keep_its_sequences_and_mixing(rng):
    log = pd.DataFrame({"unit": np.arange(1000) // 250, "load": rng.lognormal(3 * REGIMES, 0.5)})
    model = HMM(2, id="unit", n_mix=2, random_state=0).fit(log)
    assert HMM(**model.arguments_).fit(log).log_likelihood_ == pytest.approx(model.log_likelihood_, abs=0.05)


def test_the_summary_gives_the_reasons_and_the_rows_own_means(customers, tmp_path):
    model = automatic(customers)
    summary, shares = model.summary(), model.predict_proba(customers)
    for words in (
        "a long tail to the right",
        "many rows at 0",
        "vary more than Poisson's",
        "(chosen)",
        "Hurdle(",
    ):
        assert words in summary
    means = next(marginal.means for marginal in model.model_.marginals if marginal.label == "spend")
    np.testing.assert_allclose(means, customers["spend"].to_numpy() @ shares / shares.sum(axis=0))
    model.save(tmp_path / "model")
    assert latentia.load(tmp_path / "model").summary() == summary


@needs_shared
def test_known_groups():
    scores = []
    for path in sorted((SHARED / "groups").glob("*.csv*")):
        table = pd.read_csv(path)
        groups = table.pop("group")
        scores.append(found(automatic(table), table, groups))
    assert len(scores) == 12
    assert np.mean(scores) >= 0.66


@needs_shared
@pytest.mark.parametrize(
    "name", ["cdnow_summary", "credit", "cdnow_customers", "titanic", "telco", "diamonds", "anes_items"]
)
def test_a_business_table_gets_a_few_segments_of_some_size(name):
    model = automatic(pd.read_csv(next((SHARED / "messy").glob(f"{name}.csv*"))))
    assert 2 <= model.n_components_ <= 10
    assert np.sort(model.weights_)[-2] > 0.1
    assert model.summary().count("near the average") <= 1
