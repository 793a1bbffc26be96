"""A column of any type is used, or left out by name, from the fit to the report."""

from fractions import Fraction

import numpy as np
import pytest
from column_types import cells_of, frame_with, makers

import latentia
from latentia import HMM, GaussianMixture, Imputer, InputError, Mixture

pytestmark = pytest.mark.filterwarnings("ignore::latentia.FitWarning")

RNG = np.random.default_rng(0)
GROUP = np.arange(120) // 20 % 2
X = 8 * GROUP + RNG.normal(size=120)
BLANKS = [0, 25, 119]
AMOUNTS = (np.where(GROUP, 300, 150) + RNG.integers(-20, 21, 120)).tolist()
CODES = np.where(np.arange(120) % 10 == 3, 2, GROUP).tolist()
QUICK = {"n_init": 1, "random_state": 0}


def every(*kinds):
    found = makers(*kinds)
    return pytest.mark.parametrize("make", found.values(), ids=found)


def gapped(numbers):
    return [None if row in BLANKS else number for row, number in enumerate(numbers)]


@every("numbers")
def test_numbers_of_any_type_fit_as_floats_do(make):
    frame, plain = frame_with(make(gapped(AMOUNTS)), x=X), np.c_[X, np.array(gapped(AMOUNTS), float)]
    model, expected = Mixture(2, **QUICK).fit(frame), Mixture(2, **QUICK).fit(plain)
    assert model.families_ == {"x": "gaussian", "c": "gaussian"}
    np.testing.assert_allclose(model.score_samples(frame), expected.score_samples(plain))


@every("numbers")
def test_numbers_are_imputed_in_their_own_type(make):
    frame = frame_with(make(gapped(AMOUNTS)), x=X)
    imputer = Imputer(2, n_replicates=0, **QUICK).fit(frame)
    filled = imputer.transform(frame)
    (before, kind), (after, new_kind) = cells_of(frame), cells_of(filled)
    assert new_kind == kind
    assert np.delete(after, BLANKS).tolist() == [cell for row, cell in enumerate(before) if row not in BLANKS]
    assert {type(after[row]) for row in BLANKS} <= {
        type(before[1]),
        float if type(before[1]) is Fraction else None,
    }
    means = GaussianMixture(1).fit(filled).means_[0]  # Blanks would leave the first mean unchanged.
    assert means == pytest.approx([X.mean(), np.mean(AMOUNTS)], abs=0.5)
    assert cells_of(frame)[0][1:25] == before[1:25]


@every("levels")
def test_levels_of_any_type_fit_as_words_do_and_are_saved(make, tmp_path):
    frame, plain = frame_with(make(gapped(CODES)), x=X), np.c_[X, np.array(gapped(CODES), float)]
    assert Mixture(1).fit(frame).families_["c"] in ("categorical", "ordinal")
    Mixture(2, {"x": "gaussian", "c": "categorical"}, **QUICK).fit(frame).save(tmp_path / "model")
    model = latentia.load(tmp_path / "model")
    expected = Mixture(2, {0: "gaussian", 1: "categorical"}, **QUICK).fit(plain)
    np.testing.assert_allclose(model.score_samples(frame), expected.score_samples(plain), rtol=1e-4)
    assert len(set(cells_of(model.sample(200)[0])[0])) == 3


@every("levels")
def test_levels_are_imputed_in_their_own_type(make):
    frame = frame_with(make(gapped(CODES)), x=X)
    filled = Imputer(2, n_replicates=0, **QUICK).fit_transform(frame)
    assert cells_of(filled) == (cells_of(frame_with(make(CODES)))[0], cells_of(frame)[1])


@every("levels")
def test_a_level_is_filled_in_where_no_row_has_it(make, request):
    imputer = Imputer(2, n_replicates=0, **QUICK).fit(frame_with(make(CODES), x=X))
    frame = frame_with(make([0] * 7 + [None]), x=np.r_[np.zeros(7), 8])
    if request.node.callspec.id.endswith(("fixed binary", "dictionary of dates")):
        with pytest.raises(InputError, match="Column 'c' cannot hold"):  # Its name does not say its value.
            imputer.transform(frame)
    else:
        found = imputer.read(imputer.transform(frame))
        expected = imputer.read(frame_with(make([0] * 7 + [1]), x=np.r_[np.zeros(7), 8]))
        assert imputer.model_.log_likelihood(found) == pytest.approx(imputer.model_.log_likelihood(expected))


@every("numbers", "levels", "dates", "nothing")
def test_a_blank_column_of_any_type_is_left_out(make):
    model = Mixture(2, **QUICK).fit(frame_with(make([1] + [None] * 120)[1:], x=X))
    assert list(model.left_out_) == ["c"]


@every("levels")
def test_a_level_for_each_row_is_never_an_error(make):
    frame = frame_with(make(list(range(120))), x=X)
    model = Mixture(2, **QUICK).fit(frame)
    assert ("c" in model.left_out_) != (model.families_.get("c") == "categorical")
    assert len(model.predict(frame)) == 120


@every("dates", "nothing")
def test_what_no_family_takes_is_left_out_by_name(make):
    frame = frame_with(make(gapped(AMOUNTS)), x=np.where(np.arange(120) == 7, np.nan, X))
    imputer = Imputer(2, n_replicates=0, **QUICK).fit(frame)
    assert imputer.left_out_["c"].startswith("it holds")
    assert len(Mixture(2, **QUICK).fit_predict(frame)) == 120
    filled = imputer.transform(frame)
    assert not np.isnan(np.asarray(filled["x"])).any()
    assert repr(cells_of(filled)) == repr(cells_of(frame))
    for model in (GaussianMixture(2), Mixture(2, {"c": "categorical"}), Mixture(2, {"c": "bernoulli"})):
        with pytest.raises(InputError, match="Column 'c' holds"):
            model.fit(frame)


@every("numbers", "levels", "dates")
def test_any_column_can_name_the_sequences(make):
    frame = frame_with(make((np.arange(120) // 40).tolist()), x=X)
    expected = HMM(2, **QUICK).fit(X[:, None], lengths=[40] * 3).log_likelihood_
    assert HMM(2, id="c", **QUICK).fit(frame).log_likelihood_ == pytest.approx(expected)


ORDERED = ("time", "Time", "Enum", "ordered", "cut")
TIMES = makers("numbers", "dates") | {
    name: make for name, make in makers("levels").items() if any(map(name.__contains__, ORDERED))
}
del TIMES["pandas category of timedeltas"]


@pytest.mark.parametrize("make", TIMES.values(), ids=TIMES)
def test_a_column_with_an_order_gives_the_time(make):
    order = np.random.default_rng(1).permutation(120)
    frame = frame_with(make(order.tolist()), x=X[order])
    model, expected = HMM(2, time="c", **QUICK).fit(frame), HMM(2, **QUICK).fit(X[:, None])
    assert model.log_likelihood_ == pytest.approx(expected.log_likelihood_)
    assert (model.predict(frame) == expected.predict(X[:, None])[order]).all()


@every("nothing")
def test_a_column_with_no_meaning_cannot_give_the_time(make):
    with pytest.raises(InputError, match="Column 'c' holds"):
        HMM(2, time="c").fit(frame_with(make(list(range(120))), x=X))


@every("numbers", "levels", "dates", "nothing")
def test_word_counts_of_any_type_are_used_or_refused_by_name(make):
    frame = frame_with(make(CODES), x=np.abs(X).round() + 1)
    assert used_or_named(lambda: latentia.LDA(2, max_iter=2, **QUICK).fit(frame))


@every("numbers", "levels", "dates", "nothing")
def test_a_vae_uses_a_column_or_refuses_it_by_name(make):
    pytest.importorskip("torch")
    frame = frame_with(make(AMOUNTS), x=X)
    assert used_or_named(lambda: latentia.VAE(max_iter=1).fit(frame).transform(frame))


def used_or_named(use):
    try:
        use()
    except InputError as error:
        return "'c'" in str(error)
    return True
