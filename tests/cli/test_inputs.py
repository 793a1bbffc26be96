"""Files as people save them, through the whole command."""

import json
import subprocess
import sys
from functools import partial

import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pyreadstat
import pytest
from support import table

import latentia
from latentia.cli import large

FAITHFUL = table("faithful.csv")
MONTHS = pd.date_range("1965-01-01", periods=96, freq="MS")


@pytest.mark.parametrize("form", ["csv", "r", "multiindex", "dask"])
def test_an_index_is_not_modelled(facts, form):
    kept = FAITHFUL[np.random.default_rng(0).random(272) < 0.8]
    if form == "csv":
        kept.to_csv("t")
    elif form == "r":
        kept.to_csv("t", sep=" ", index_label=False, quoting=2)
    elif form == "multiindex":
        kept.set_axis(pd.MultiIndex.from_arrays([kept.index % 4, kept.index], names=["a", "b"])).to_parquet(
            "t"
        )
    else:
        dask.dataframe.from_pandas(kept, 3).to_parquet("t")
    found = facts("cluster", "t", "-k", "1-4", "-o", "o.csv", "--model", "m")
    assert (list(found["columns"]), found["n_components"]) == (list(FAITHFUL), 2)
    assert list(facts("cluster", "o.csv", "-k", 1, "--columns", "waiting")["columns"]) == ["waiting"]
    assert facts("predict", "m", "t")["log_likelihood"] == pytest.approx(found["log_likelihood"])
    if form in ("multiindex", "dask"):
        for data in ("t", pq.read_table("t")):
            assert list(latentia.GaussianMixture(2).fit(data).families_) == list(FAITHFUL)


def test_an_index_can_be_named(facts):
    FAITHFUL.set_index("waiting").to_parquet("t")
    assert set(facts("cluster", "t", "-k", 2, "--columns", "waiting,eruptions")["columns"]) == set(FAITHFUL)


@pytest.mark.parametrize("source", ["t.csv", "t.parquet", "t.npy"])
def test_a_missing_code_stops_the_fit_until_it_is_settled(run, facts, monkeypatch, source):
    monkeypatch.setattr(large, "STREAMED_CELLS", 0)
    frame = FAITHFUL.set_axis(["x0", "x1"], axis=1)
    expected = latentia.Mixture(2, random_state=0).fit(frame.assign(x0=frame.x0.mask(frame.index < 9)))
    frame.loc[:8, "x0"] = [-999] * 5 + [-99] * 4
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    np.save("t.npy", frame.to_numpy())
    status, _, errors = run("cluster", source, "-k", 2)
    assert (status, errors.count("\n")) == (1, 1)
    assert "column 'x0': '-999" in errors
    assert "--missing -999,-99 or --not-missing -999,-99" in errors
    found = facts("cluster", source, "-k", 2, "--missing", "-999,-99", "-o", "o.csv", "--report", "r.html")
    assert found["log_likelihood"] == pytest.approx(expected.log_likelihood_, abs=0.01)
    assert pd.read_csv("o.csv").x0.tolist() == frame.x0.tolist()
    assert run("cluster", source, "-k", 2, "--not-missing", "-999,-99")[0] == 0
    assert run("cluster", source, "-k", 2, "--columns", "x1")[0] == 0


def test_na_among_words_is_imputed_at_fit_and_at_predict(run, facts):
    penguins = table("penguins.csv")
    penguins.to_csv("t.csv", na_rep="NA", index=False)
    assert facts("impute", "t.csv", "-k", 3, "--model", "m")["filled"]["sex"] == 11
    penguins[8:11].to_csv("new.csv", na_rep="NA", index=False)
    assert run("predict", "m", "new.csv", "-o", "o.csv")[0] == 0
    assert pd.read_csv("o.csv").sex.isin(["male", "female"]).all()


def test_a_level_named_na_stays_one_at_predict(facts, tmp_path):
    FAITHFUL.assign(region=["NA", "EU"] * 136).to_csv("t.csv", index=False)
    assert facts("impute", "t.csv", "-k", 1, "--model", "m")["levels"]["region"] == ["EU", "NA"]
    (tmp_path / "new.csv").write_text("eruptions,waiting,region\nNA,70,NA\n3.5,80,NA\n")
    assert not facts("predict", "m", "new.csv", "-o", "o.csv")["notes"]
    assert pd.read_csv("o.csv", keep_default_na=False).region.tolist() == ["NA", "NA"]


def test_predict_merges_the_spellings_that_fit_merges(facts):
    frame = FAITHFUL.assign(kind=np.where(FAITHFUL.waiting > 70, "long wait", "short"))
    frame.to_csv("t.csv", index=False)
    expected = facts("cluster", "t.csv", "-k", 2, "--model", "m")["log_likelihood"]
    frame.replace({"long wait": "Long\xa0 wait.", "short": "\uff53\uff48\uff4f\uff52\uff54"}).to_csv(
        "new.csv", index=False
    )
    found = facts("predict", "m", "new.csv")
    assert (found["log_likelihood"], found["notes"]) == (pytest.approx(expected), [])


def test_levels_with_an_open_end_are_in_order_and_durations_are_numbers(facts):
    laps = [f"{minutes // 2}:{minutes % 60:02}" for minutes in FAITHFUL.waiting]
    FAITHFUL.assign(children=np.resize(["10+", "2", "0", "3-9", "1"], 272), lap=laps).to_csv(
        "t.csv", index=False
    )
    found = facts("cluster", "t.csv", "-k", 1, "--columns", "children,lap")
    assert (found["levels"]["children"], found["columns"]["lap"]) == (
        ["0", "1", "2", "3-9", "10+"],
        "gaussian",
    )


def test_repeated_lists_add_up_and_one_family_for_all_spares_dates(facts):
    FAITHFUL[:96].assign(day=MONTHS.strftime("%Y-%m-%d"), turn=np.arange(96) % 7).to_csv("t.csv", index=False)
    options = ["--family", "gaussian", "--predictors", "waiting", "--predictors", "turn"]
    found = facts("cluster", "t.csv", "-k", 1, *options)
    assert found["predictor_names"] == ["intercept", "waiting", "turn"]
    assert (found["columns"], found["left_out"]) == ({"eruptions": "gaussian"}, {"day": "it holds dates"})


def test_unclear_dates_stop_only_a_command_that_orders_by_them(run, facts):
    FAITHFUL[:96].assign(day=MONTHS.strftime("%d/%m/%Y")).to_csv("t.csv", index=False)
    assert facts("cluster", "t.csv", "-k", 1)["left_out"] == {"day": "it holds dates"}
    assert "--dates dmy" in run("regimes", "t.csv", "--time", "day")[2]


@pytest.mark.parametrize("form", ["%m.%Y", "%m/%Y", "%b-%y", "28/%m/%y", "%-m.%Y", "enum", "float"])
def test_time_orders_the_rows(facts, form):
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(np.arange(96) // 12 % 2 * 4)})
    expected = latentia.HMM(2, random_state=0).fit(frame).log_likelihood_
    if form == "enum":
        labels = MONTHS.strftime("month %B of %Y").tolist()
        pl.DataFrame({"x": frame.x.tolist(), "t": pl.Series(labels, dtype=pl.Enum(labels))}).sort(
            "x"
        ).write_parquet("t")
    elif form == "float":
        frame.assign(t=MONTHS.strftime("%m.%Y").astype(float)).sort_values("x").to_excel(
            "t", index=False, engine="xlsxwriter"
        )
    else:
        frame.assign(t=MONTHS.strftime(form)).sort_values("x").to_csv("t", index=False)
    found = facts("regimes", "t", "-k", 2, "--time", "t", "--model", "m", "--report", "r.html")
    assert found["log_likelihood"] == pytest.approx(expected, abs=0.01)
    assert facts("predict", "m", "t")["log_likelihood"] == pytest.approx(expected, abs=0.01)


def test_a_guessed_encoding_is_noted(facts):
    FAITHFUL.assign(city=["Łódź", "Gdańsk"] * 136).to_csv("t.csv", index=False, encoding="cp1250")
    found = facts("cluster", "t.csv", "-k", 1)
    assert found["levels"]["city"] == ["Gdańsk", "Łódź"]
    assert "cp1250" in found["notes"][0]


@pytest.mark.parametrize(
    ("form", "step"), [("%m.%y", "MS"), ("%-m%Y", "MS"), ("%d%m%y", "D"), ("%d.%m", "D")]
)
def test_numbers_that_may_be_dates_do_not_order_the_rows(run, form, step):
    frame = FAITHFUL[:96].assign(t=pd.date_range("1995-01-01", periods=96, freq=step).strftime(form))
    frame.to_csv("t.csv", index=False)
    assert "look like dates" in run("regimes", "t.csv", "-k", 1, "--time", "t")[2]
    frame.assign(t=np.random.default_rng(0).permutation(1100)[:96] / 100 + 1).to_csv("t.csv", index=False)
    assert run("regimes", "t.csv", "-k", 1, "--time", "t")[0] == 0


def test_predict_refuses_durations_in_another_unit(run):
    minutes = [f"{hour}:{minute:02}" for hour in (8, 18) for minute in range(30)]
    pd.DataFrame({"t": minutes}).to_csv("minutes.csv", index=False)
    pd.DataFrame({"t": [f"{cell}:00" for cell in minutes]}).to_csv("seconds.csv", index=False)
    assert (
        run("cluster", "seconds.csv", "-k", 2, "--model", "m")[0]
        == run("predict", "m", "seconds.csv")[0]
        == 0
    )
    assert "another unit" in run("predict", "m", "minutes.csv")[2]


@pytest.mark.parametrize(
    ("labels", "new"), [({1: "bad", 3: "good"}, [1, 3]), ({1: "bad", 2: "fair", 3: "good"}, [1, 3, 4])]
)
def test_predict_reads_labelled_codes_as_the_fit_did(run, labels, new):
    write = partial(pyreadstat.write_sav, variable_value_labels={"g": labels})
    write(pd.DataFrame({"g": [1, 3, 2] * 20, "x": np.arange(60) ** 0.5}), "old.sav")
    write(pd.DataFrame({"g": new, "x": np.arange(len(new)) ** 0.5}), "new.sav")
    assert run("cluster", "old.sav", "-k", 1, "--model", "m", "-o", "old.csv")[0] == 0
    assert run("predict", "m", "new.sav", "-o", "new.csv")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv("new.csv")[:2], pd.read_csv("old.csv")[:2], check_dtype=False)


@pytest.mark.parametrize("limit", [0, 10**9])
def test_periods_are_dates_whether_or_not_the_file_is_streamed(tmp_path, limit):
    periods = {
        name: pd.period_range("1998-01", periods=8, freq=name).repeat(34) for name in ("M", "W", "Q-MAR")
    }
    FAITHFUL.assign(**periods).to_parquet(tmp_path / "t.parquet")
    # Arrow knows of periods only once pandas is imported, which the command does not need.
    code = f"""
import latentia
from latentia.cli import large
from latentia.cli.main import main
large.STREAMED_CELLS = {limit}
assert list(latentia.Mixture(1).fit("t.parquet").families_) == {list(FAITHFUL)}
main("cluster t.parquet -k 1 --json -o o.csv".split())
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True)
    assert list(json.loads(done.stdout)["columns"]) == list(FAITHFUL)
    written = pd.read_csv(tmp_path / "o.csv")
    assert [list(written[name]) for name in periods] == [list(own.astype(str)) for own in periods.values()]
