"""Rubin's rules."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

from latentia import InputError, pool


def tables(count=4):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 30))
    return [
        pd.DataFrame({"x": x, "y": x + noise + rng.normal(0, 0.5, 30), "kind": list("abc") * 10})
        for _ in range(count)
    ]


def test_by_hand():
    found = pool([1, 2, 3], [0.5, 0.5, 0.5])
    total, increase = 0.5 + 4 / 3, (4 / 3) / 0.5
    freedom = 2 * (1 + 1 / increase) ** 2
    assert (found.estimate, found.standard_error**2, found.degrees_of_freedom) == pytest.approx(
        (2, total, freedom)
    )
    assert found.high == pytest.approx(2 + stats.t.ppf(0.975, freedom) * np.sqrt(total))
    assert found.p_value == pytest.approx(2 * stats.t.sf(2 / np.sqrt(total), freedom))
    assert found.fraction_missing_information == pytest.approx(
        (increase + 2 / (freedom + 3)) / (increase + 1)
    )


def test_results_give_a_row_for_each_term():
    results = [smf.ols("y ~ x + kind", own).fit() for own in tables()]
    found = pool(results)
    arrays = pool([own.params for own in results], [own.bse**2 for own in results], complete_freedom=26)
    assert list(found.index) == ["Intercept", "kind[T.b]", "kind[T.c]", "x"]
    assert {"p_value", "fraction_missing_information"} < set(found)
    for name in found:
        np.testing.assert_allclose(found[name], getattr(arrays, name))


def test_identical_tables_give_the_analysis_back():
    result = smf.logit("np.sign(y).clip(0) ~ x", tables()[0]).fit(disp=0)
    found = pool((result for _ in range(5)), complete_freedom=np.inf)
    np.testing.assert_allclose(found.p_value, result.pvalues, rtol=1e-6)
    np.testing.assert_allclose(found[["low", "high"]], result.conf_int(), rtol=1e-6)


def test_results_from_arrays_and_with_several_equations_are_labelled():
    plain = pool([sm.OLS(own.y.to_numpy(), sm.add_constant(own.x.to_numpy())).fit() for own in tables()])
    assert list(plain.index) == ["const", "x1"]
    results = [sm.MNLogit(own.kind, sm.add_constant(own.y)).fit(disp=0) for own in tables()]
    assert pool(results).estimate[1, "y"] == pytest.approx(np.mean([own.params[1].y for own in results]))


def test_what_cannot_be_pooled_is_named():
    first, second = tables(2)
    with pytest.raises(InputError, match=r"same terms: 'kind\[T.c\]'"):
        pool([smf.ols("y ~ kind", own).fit() for own in (first, second[second.kind != "c"])])
    with pytest.raises(InputError, match="at least two tables"):
        pool([smf.ols("y ~ x", first).fit()])
    for wrong in ([1.0, 2.0], [], smf.ols("y ~ x", first).fit(), [smf.ols("y ~ x", first)] * 2):
        with pytest.raises(InputError, match="a list of fitted statsmodels results, or estimates and their"):
            pool(wrong)
