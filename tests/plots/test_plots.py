import io
import runpy
import warnings
from functools import cache
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager, pyplot
from matplotlib.figure import Figure
from scipy import stats
from support import ROOT, blobs, clusters, table

from latentia import HMM, LDA, FitWarning, GaussianMixture, Imputer, InputError, Mixture, plots
from latentia.families import Binomial, Poisson

QUICK = {"n_init": 3, "random_state": 0}


@pytest.fixture
def ax():
    return Figure().add_subplot()


@cache
def faithful():
    X = table("faithful.csv")
    return GaussianMixture(range(1, 4), **QUICK).fit(X), X


def line(ax, label):
    return next(own for own in ax.lines if own.get_label() == label)


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def texts(ax):
    return [text.get_text() for text in ax.texts]


def test_points_have_their_components_colours(ax):
    model, X = faithful()
    assert plots.clusters(model, X, ax=ax) is ax
    points = ax.collections[0]
    drawn = pd.DataFrame(points.get_offsets(), columns=X.columns)
    assert (ax.get_xlabel(), ax.get_ylabel(), len(drawn)) == ("eruptions", "waiting", 272)
    assert np.allclose(points.get_facecolors()[:, :3], plots.colours(model.predict(drawn))[:, :3])


@pytest.mark.parametrize("structure", ["full", "tied", "diag", "spherical"])
def test_ellipses_hold_95_percent(ax, structure):
    X = table("iris.csv").select_dtypes("number").to_numpy()
    model = GaussianMixture(2, covariance_type=structure, **QUICK).fit(X)
    outlines = plots.clusters(model, X, [2, "x0"], ax=ax).collections[1].get_paths()
    rows, components = model.sample(8000, random_state=0)
    inside = [
        outline.contains_points(rows[components == k][:, [2, 0]]).mean() for k, outline in enumerate(outlines)
    ]
    assert inside == pytest.approx([0.95, 0.95], abs=0.015)


def test_the_second_column_parts_what_the_first_leaves_mixed(ax):
    X, _ = clusters([(0, 0, 0, 0), (0, 30, 29, 0), (0, 30, 29, 6)], 100)
    plots.clusters(GaussianMixture(3, **QUICK).fit(X), X, ax=ax)
    assert ax.get_xlabel() in ("x1", "x2")
    assert ax.get_ylabel() == "x3"


def test_levels_are_named_and_blanks_counted(ax):
    X = table("penguins.csv")
    plots.clusters(Mixture(3, **QUICK).fit(X), X, ["body_mass_g", "species"], ax=ax)
    assert sorted(ticks(ax.yaxis)) == ["Adelie", "Chinstrap", "Gentoo"]
    assert ax.get_title("right") == "not shown: 2 rows (blank)"


def test_one_column_gets_a_lane_for_each_component(ax):
    X = table("faithful.csv")[["waiting"]]
    model = Mixture(2, **QUICK).fit(X)
    x, y = plots.clusters(model, X, ax=ax).collections[0].get_offsets().T
    assert (np.rint(y) == model.predict(pd.DataFrame({"waiting": x}))).all()


@pytest.mark.parametrize("plot", [plots.clusters, plots.density])
def test_an_outlier_does_not_squash_the_picture(ax, plot):
    X, _ = blobs()
    X[0] = 1e6
    with pytest.warns(FitWarning):
        model = GaussianMixture(3, **QUICK).fit(X)
    assert plot(model, X, ax=ax).get_xlim()[1] < 15
    assert "1 row (blank or far off)" in ax.get_title("right")


def test_thinning_keeps_a_small_component(ax):
    X, _ = clusters([(0, 0), (20, 20)], [300_000, 10])
    model = GaussianMixture.from_parameters([0.999, 0.001], [(0, 0), (20, 20)], [1, 1], "spherical")
    points = plots.clusters(model, X, ax=ax).collections[0]
    assert len(points.get_offsets()) < 21_000
    assert (points.get_offsets()[:, 0] > 10).sum() == 10
    assert points.get_rasterized()
    assert "of 300,010 rows" in ax.get_title("right")


def test_hundreds_of_components_get_no_legend(ax):
    means = np.random.default_rng(0).uniform(0, 500, (200, 2))
    model = GaussianMixture.from_parameters(np.full(200, 0.005), means, np.ones(200), "spherical")
    plots.clusters(model, means, ax=ax)
    assert (len(ax.collections[1].get_paths()), ax.get_legend(), texts(ax)) == (200, None, [])


def test_wrong_columns_are_named(ax):
    with pytest.raises(InputError, match=r"no column 'wait'.*'eruptions', 'waiting'"):
        plots.density(*faithful(), "wait", ax=ax)
    with pytest.raises(InputError, match="one or two columns, not 3"):
        plots.clusters(*faithful(), [0, 1, 0], ax=ax)


def test_density_is_the_marginal_over_bins_of_whole_minutes(ax):
    model, X = faithful()
    x, y = line(plots.density(model, X, "waiting", ax=ax), "model").get_data()
    parts = stats.norm.pdf(x[:, None], model.means_[:, 1], np.sqrt(model.covariances_[:, 1, 1]))
    assert np.allclose(y, parts @ model.weights_)
    assert sum(bar.get_width() * bar.get_height() for bar in ax.patches) == pytest.approx(1)
    assert {(bar.get_x() % 1, bar.get_width()) for bar in ax.patches} == {(0.5, 2)}


@pytest.mark.parametrize("family", ["gamma", "lognormal", "student"])
def test_densities_integrate_to_about_one(ax, family):
    X = table("faithful.csv")
    x, y = line(plots.density(Mixture(2, family, **QUICK).fit(X), X, "waiting", ax=ax), "model").get_data()
    assert np.trapezoid(y, x) == pytest.approx(1, abs=0.02)


def test_weighted_counts_are_bars(ax):
    X = table("death_notices.csv")
    deaths, days = X.to_numpy().T
    model = Mixture(2, "poisson", **QUICK).fit(X, sample_weight=X.columns[1])
    plots.density(model, X, ax=ax, sample_weight=X.columns[1])
    observed, *parts = (np.array(bars.datavalues) for bars in ax.containers)
    assert np.allclose(observed[: len(days)], days / days.sum())
    assert np.allclose(parts, model.weights_[:, None] * stats.poisson.pmf(deaths, model.rates_))


@pytest.mark.parametrize("family", [Poisson(exposure="size"), Binomial(trials="size")])
def test_density_averages_over_exposures_and_trials(ax, family):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": np.repeat([3, 40], 2000)})
    X["hits"] = rng.binomial(X["size"], 0.1)
    plots.density(Mixture(1, {"hits": family}).fit(X), X, ax=ax)
    observed, expected = (bars.datavalues for bars in ax.containers)
    assert np.allclose(observed[: len(expected)], expected, atol=0.025)


def test_a_multinomial_column_has_no_density(ax):
    X = np.random.default_rng(0).multinomial(20, [0.2, 0.3, 0.5], 50)
    with pytest.raises(InputError, match="only together"):
        plots.density(Mixture(1, "multinomial").fit(X), X, ax=ax)


def test_profiles_give_means_in_the_datas_units(ax):
    model, _ = faithful()
    plots.profiles(model, ax=ax)
    assert ticks(ax.yaxis) == ["eruptions", "waiting"]
    assert texts(ax) == ["2.04", "4.29", "54.5", "80.0"]
    assert (np.sign(ax.images[0].get_array()) == [-1, 1]).all()


def test_convergence_is_the_history(ax):
    model, _ = faithful()
    assert np.array_equal(plots.convergence(model, ax=ax).lines[0].get_ydata(), model.history_)


def test_selection_has_a_line_for_each_structure(ax):
    X = table("faithful.csv")[["waiting"]]
    model = GaussianMixture(range(1, 4), covariance_type="auto", **QUICK).fit(X)
    plots.selection(model, ax=ax)
    for structure in ("EII", "VII"):
        rows = [row for row in model.selection_ if row["covariance_type"] == structure]
        assert line(ax, structure).get_xydata().tolist() == [
            [row["n_components"], row["bic"]] for row in rows
        ]
    assert np.allclose(line(ax, "chosen").get_xydata(), [[2, model.bic(X)]])


def test_topics_are_chosen_by_perplexity(ax):
    counts = np.random.default_rng(0).multinomial(30, [[0.7, 0.3, 0], [0, 0.2, 0.8]] * 40)
    model = LDA(range(1, 4), random_state=0).fit(counts)
    drawn = plots.selection(model, ax=ax).lines[0].get_xydata()
    assert drawn.tolist() == [[row["n_components"], row["perplexity"]] for row in model.selection_]
    assert line(ax, "chosen").get_xdata().tolist() == [model.n_components_]
    with pytest.raises(InputError, match="no choice of model"):
        plots.selection(model.selection_[0]["model"], ax=ax)


def test_regimes_are_in_time_order(ax):
    values, states = clusters([[0], [9], [0]], 30)
    X = pd.DataFrame({"day": pd.date_range("2020", periods=90), "level": values[:, 0]})
    shuffled = X.sample(frac=1, random_state=0)
    plots.regimes(HMM(2, time="day", **QUICK).fit(shuffled), shuffled, ax=ax)
    assert np.array_equal(ax.lines[0].get_xdata(), X["day"])
    assert np.array_equal(ax.lines[0].get_ydata(), X["level"])
    assert np.allclose(ax.collections[0].get_facecolors()[:, :3], plots.colours(states % 2)[:, :3])


def test_regimes_show_the_first_few_sequences(ax):
    X = pd.DataFrame({"who": list("uvwxyz") * 15, "level": clusters([[0], [9]], 45)[0][:, 0]})
    plots.regimes(HMM(2, id="who", **QUICK).fit(X), X, ax=ax)
    assert (ticks(ax.xaxis), ax.get_title("right")) == (list("uvwx"), "the first 4 sequences")
    assert np.array_equal(ax.lines[1].get_ydata(), X["level"][1::6])


def test_transitions_tell_impossible_from_rare(ax):
    X, _ = clusters([[0], [9]], 20)
    model = HMM(2, init={"transmat": [[0.9, 0.1], [0, 1]], "startprob": [1, 0], "means": [[0], [9]]}).fit(X)
    assert texts(plots.transitions(model, ax=ax)) == ["95.0%", "5.0%", "0", "100.0%"]
    assert len(plots.regimes(model, X, [25, 15], ax=Figure().add_subplot()).lines) == 2


def test_imputed_shows_the_column_with_most_blanks(ax):
    X = table("airquality.csv")
    imputer = Imputer(1, n_replicates=0).fit(X)
    plots.imputed(imputer, X, ax=ax)
    assert ax.get_xlabel() == "Ozone"
    assert ax.containers[2].datavalues.sum() == pytest.approx(1)
    for bars, values in zip(
        ax.containers[:2], [X.Ozone, imputer.transform(X).Ozone[X.Ozone.isna()]], strict=True
    ):
        assert bars.datavalues @ [bar.get_center()[0] for bar in bars] == pytest.approx(values.mean(), abs=4)
    with pytest.raises(InputError, match="'Wind' has no blanks"):
        plots.imputed(imputer, X, "Wind", ax=ax)


def test_topics_list_words_over_bars(ax):
    found = [[("oil", 0.4), ("price", 0.1), ("gas", 0.05)], [("bank", 0.2), ("rate", 0.1), ("yen", 0.05)]]
    plots.topics(SimpleNamespace(top_words=lambda n: [words[:n] for words in found]), 2, ax=ax)
    assert texts(ax)[:5] == ["topic 0", "oil", "40.0%", "price", "10.0%"]
    assert [bars.datavalues[1] / bars.datavalues[0] for bars in ax.containers] == pytest.approx([0.25, 0.5])


def drawn_without_warnings(name, levels):
    X, components = blobs()
    X = pd.DataFrame({name: X[:, 0], "kind": np.array(levels)[components]})
    model, figure = Mixture(3, **QUICK).fit(X), Figure()
    first, second, third = figure.subplots(3)
    plots.clusters(model, X, ax=first)
    plots.density(model, X, "kind", ax=second)
    plots.profiles(model, ax=third)
    with warnings.catch_warnings(action="error"):
        figure.savefig(io.BytesIO(), format="png")
    return first.get_xlabel(), sorted(ticks(second.xaxis))


def test_dollars_start_no_mathtext():
    assert drawn_without_warnings("$x_{$", ["$\\no$", "a\nb", "c"]) == ("$x_{$", ["$\\no$", "a b", "c"])


@pytest.mark.skipif("Noto Sans CJK JP" not in font_manager.get_font_names(), reason="no Chinese font")
def test_chinese_labels_have_glyphs():
    assert drawn_without_warnings("收入", ["上海", "北京", "广州"]) == ("收入", ["上海", "北京", "广州"])


def test_without_ax_a_figure_is_made_and_settings_stay():
    pyplot.close(pyplot.figure())  # pyplot settles on its backend with the first figure.
    before = dict(matplotlib.rcParams)
    figure = plots.clusters(*faithful()).figure
    assert figure is pyplot.gcf()
    pyplot.close(figure)
    assert dict(matplotlib.rcParams) == before


def test_the_example_saves_a_small_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path(str(ROOT / "examples" / "old_faithful.py"))["model"].n_components_ == 2
    assert 10_000 < (tmp_path / "faithful.png").stat().st_size < 80_000


def test_blanks_shows_each_pattern_with_its_share(ax):
    X = table("airquality.csv")
    plots.blanks(Imputer(1).fit(X), X, ax=ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["Ozone", "Solar.R"]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["72.5%", "22.9%", "3.3%", "1.3%"]
    assert ax.collections[0].get_array().tolist() == [[0, 0], [1, 0], [0, 1], [1, 1]]


def test_lines_are_each_components_means_per_unit_of_exposure(ax):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"x": rng.normal(size=300), "days": rng.integers(5, 9, 300), "site": ["a", "b", "b"] * 100}
    )
    rows["y"] = rng.poisson(rows.days * np.exp(np.where(rows.index % 2, rows.x, 1 - rows.x)))
    model = Mixture(2, Poisson("days"), predictors=["site", "x"], **QUICK).fit(rows)
    plots.lines(model, rows, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "y per days")
    for drawn, (intercept, of_b, slope) in zip(ax.lines, model.coefficients_[:, 0], strict=True):
        np.testing.assert_allclose(drawn.get_ydata(), np.exp(intercept + of_b + slope * drawn.get_xdata()))
    assert ticks(plots.lines(model, rows, "site", ax=Figure().add_subplot()).xaxis) == ["a", "b"]
    with pytest.raises(InputError, match="no predictor 'z'"):
        plots.lines(model, rows, "z", ax=ax)


@pytest.mark.parametrize("kind", [Mixture, HMM])
def test_shares_follow_the_logit(kind, ax):
    rng = np.random.default_rng(0)
    z = rng.normal(size=300)
    rows = np.c_[rng.normal(6 * (rng.logistic(size=300) < z)), z]
    model = kind(2, "gaussian", covariates=[1], **QUICK).fit(rows)
    drawn = plots.shares(model, rows, ax=ax).lines[1]
    intercept, slope = (
        model.weight_coefficients_[1] if kind is Mixture else model.transition_coefficients_[1, 1]
    )
    np.testing.assert_allclose(drawn.get_ydata(), stats.logistic.cdf(intercept + slope * drawn.get_xdata()))
