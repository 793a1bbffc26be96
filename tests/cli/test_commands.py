"""The `latentia` command, end to end."""

import subprocess
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import TABLES, agreement, blobs, table

import latentia
from latentia.cli import large, sheet
from latentia.vision.video import writing_video

FAITHFUL, PENGUINS = TABLES / "faithful.csv", TABLES / "penguins.csv"


def test_cluster_prints_a_summary(run):
    status, out, err = run("cluster", FAITHFUL, "-k", 2)
    assert (status, err) == (0, "")
    assert all(words in out for words in ("-1130.264", "Converged", "high waiting (80.0)"))


def test_cluster_on_chosen_columns_then_predict(run, facts):
    columns = "sepal.length,Sepal.Width,Petal.Length,Petal.Width"
    found = facts(
        "cluster", TABLES / "iris.csv", "-k", 3, "--columns", columns, "-o", "a.csv", "--model", "m"
    )
    assert (found["log_likelihood"], found["n_rows"], found["converged"]) == (
        pytest.approx(-180.185, abs=1e-3),
        150,
        True,
    )
    written = pd.read_csv("a.csv")
    pd.testing.assert_frame_equal(written.iloc[:, :5], table("iris.csv"))
    assert agreement(written.cluster, written.Species) > 0.96
    table("iris.csv").iloc[::-1, ::-1].rename(columns=str.upper).to_csv(
        "new.csv", sep=";", decimal=",", index=False
    )
    assert run("predict", "m", "new.csv", "-o", "b.parquet")[0] == 0
    assert pd.read_parquet("b.parquet").cluster.tolist() == written.cluster.tolist()[::-1]
    assert run("predict", "m", "new.csv")[1].count("\n") == 151


def test_k_is_chosen_and_a_report_is_written(facts, tmp_path):
    assert facts("cluster", FAITHFUL, "--report", "r.html")["n_components"] == 2
    assert [row["n_components"] for row in facts("cluster", FAITHFUL, "-k", "3-4")["selection"]] == [3, 4]
    assert "high waiting" in (tmp_path / "r.html").read_text()


def test_weights_families_and_ids(facts):
    notices = facts("cluster", TABLES / "death_notices.csv", "-k", 2, "--weight", "days")
    assert (notices["log_likelihood"], notices["columns"]) == (
        pytest.approx(-1989.946, abs=1e-3),
        {"deaths": "poisson"},
    )
    pd.DataFrame({"code": ["007", "010", "=1+1"], "hits": [1, 4, 0], "tries": [2, 10, 3]}).to_csv(
        "t.csv", index=False
    )
    found = facts(
        "cluster", "t.csv", "-k", 1, "--id", "code", "--family", "hits=binomial:tries", "-o", "o.csv"
    )
    assert found["parameters"]["probabilities"] == [[pytest.approx(1 / 3)]]
    assert pd.read_csv("o.csv", dtype=str).code.tolist() == ["007", "010", "'=1+1"]


def test_an_outlier_is_named_by_its_line(run, tmp_path):
    (tmp_path / "t.csv").write_text("Eruptions\n\n" + FAITHFUL.read_text() + "3.5,7900\n")
    assert "Line 276 is set aside" in run("cluster", "t.csv", "-k", 2)[2]


@pytest.mark.parametrize("suffix", [".parquet", ".npy"])
def test_a_large_file_is_streamed(facts, monkeypatch, suffix):
    X, labels = blobs()
    frame = pd.DataFrame(np.c_[X, labels + 0.5], columns=["x0", "x1", "x2"])
    frame.to_parquet("t.parquet", row_group_size=250)
    np.save("t.npy", frame.to_numpy())
    options = ("cluster", f"t{suffix}", "-k", 3, "--columns", "x0,x1")
    loaded = facts(*options, "-o", "loaded.csv")
    monkeypatch.setattr(large, "STREAMED_CELLS", 0)
    monkeypatch.setattr(sheet, "read_table", None)
    assert facts(*options, "-o", "streamed.csv", "--model", "m")["log_likelihood"] == pytest.approx(
        loaded["log_likelihood"]
    )
    pd.testing.assert_frame_equal(pd.read_csv("streamed.csv"), pd.read_csv("loaded.csv"))
    assert facts("predict", "m", f"t{suffix}")["log_likelihood"] == pytest.approx(loaded["log_likelihood"])


def test_regimes_come_back_in_the_inputs_order(run, facts):
    rng = np.random.default_rng(0)
    states = np.arange(600) // 25 % 2
    frame = pd.DataFrame(
        {
            "who": np.arange(600) // 100,
            "day": np.tile(pd.date_range("2024-01-01", periods=100), 6),
            "x": rng.normal(3 * states),
        }
    )
    frame.assign(truth=states).sample(frac=1, random_state=0).to_csv("t.csv", index=False)
    found = facts(
        "regimes",
        "t.csv",
        "--id",
        "who",
        "--time",
        "day",
        "--columns",
        "x",
        "-k",
        "1-3",
        "-o",
        "o.csv",
        "--model",
        "m",
        "--report",
        "r.html",
    )
    written = pd.read_csv("o.csv")
    assert found["n_components"] == 2
    assert (written.state == written.truth).mean() > 0.99
    assert run("predict", "m", "t.csv", "-o", "again.csv")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), written)


def test_impute_fills_only_the_blanks(run, facts):
    assert facts("impute", PENGUINS, "-k", 3, "-o", "one.csv", "--model", "m")["filled"]["sex"] == 11
    assert (
        run("impute", PENGUINS, "-k", 3, "--draws", 2, "-o", "two.csv")[0]
        == run("predict", "m", PENGUINS, "-o", "again.csv")[0]
        == 0
    )
    given, two = table("penguins.csv"), pd.read_csv("two.csv")
    for filled in (
        pd.read_csv("one.csv"),
        pd.read_csv("again.csv"),
        two[two.draw == 2].drop(columns="draw").reset_index(drop=True),
    ):
        assert filled.notna().all(axis=None)
        assert ((filled == given) | given.isna()).all(axis=None)
    assert two.bill_length_mm[3] != two.bill_length_mm[344 + 3]


def test_topics_from_a_folder_and_a_table(run, facts, tmp_path):
    rng, themes = (
        np.random.default_rng(0),
        (["goal", "team", "coach", "league"], ["oven", "butter", "flour", "garlic"]),
    )
    texts = [" ".join(rng.choice(themes[number % 2], 20)) for number in range(30)]
    (tmp_path / "docs").mkdir()
    for number, text in enumerate(texts):
        (tmp_path / "docs" / f"{number:02}.txt").write_text(text)
    pd.DataFrame({"body": [*texts[:2], ""], "n": [1, 2, 3]}).to_csv("t.csv", index=False)
    found = facts("topics", "docs", "-k", 2, "-o", "o.csv", "--model", "m", "--report", "r.html")
    assert {frozenset(words[:4]) for words in found["topics"]} == set(map(frozenset, themes))
    assert run("predict", "m", "t.csv", "--text", "body", "-o", "new.csv")[0] == 0
    assert pd.read_csv("new.csv").topic[:2].tolist() == pd.read_csv("o.csv").topic[:2].tolist()
    assert pd.read_csv("new.csv")["empty"].tolist() == [False, False, True]


def test_segment_and_apply_to_another_image(run, facts):
    truth = np.zeros((60, 80), np.uint8)
    truth[15:45, 20:60] = 1
    Image.fromarray(
        (np.random.default_rng(0).normal(70 + 100 * truth, 20)).clip(0, 255).astype(np.uint8)
    ).save("i.png")
    assert (
        facts("segment", "i.png", "-o", "l.png", "--overlay", "o.jpg", "--model", "m", "--report", "r.html")[
            "n_components"
        ]
        == 2
    )
    assert (
        run("predict", "m", "i.png", "-o", "again.png")[0]
        == run("segment", "i.png", "--box", "15,10,50,40", "-o", "mask.png")[0]
        == 0
    )
    for name in ("l.png", "again.png", "mask.png"):
        assert ((np.asarray(Image.open(name)) > 0) == truth).mean() > 0.995


def test_track(run, facts):
    with writing_video("v.mp4", Fraction(10)) as write:
        for number in range(60):
            frame = np.full((96, 160, 3), 120, np.uint8)
            if number >= 30:
                frame[40:60, 4 * number - 115 : 4 * number - 100] = (250, 20, 20)
            write(number / 10, frame)
    found = facts(
        "track", "v.mp4", "-o", "boxes.csv", "--video", "seen.mp4", "--model", "m", "--report", "r.html"
    )
    assert (found["n_rows"], len(found["tracks"])) == (60, 1)
    assert pd.read_csv("boxes.csv").x.is_monotonic_increasing
    assert len(facts("predict", "m", "v.mp4")["tracks"]) == 1


def test_predict_with_a_model_fitted_on_an_array(facts):
    latentia.GaussianMixture(2, random_state=0).fit(table("faithful.csv").to_numpy()).save("m")
    assert facts("predict", "m", FAITHFUL)["log_likelihood"] == pytest.approx(-1130.264, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("a,b\n1.5,2\n3,inf\n2,7.1\n", [], "Column 'b', line 3: inf is infinite"),
        ("a,b\n1.5,2\n3,oops\n2,7.1\n4,5\n", [], "line 3, column 'b': 'oops' is not a number"),
        ("a,b\nmissing,missing\n1.5,2\n2,7.1\n4,5\n", [], "'missing' is not a number"),
        ("a,b\n1.5,2\n2,7.1\n4,5\noops,\n", [], "'oops' is not a number"),
        ("a,b\n1,2\n", ["--report", "old.csv"], "with .html"),
        ("", [], "empty"),
        ("a,b\n", [], "no rows"),
        ("a,b\n1.5,2\n3,4.5\n2,7.1\n", ["-k", 5], "5 components are more than the 3 rows"),
        ("a,b\n1,2\n", ["--columns", "c"], "no column 'c'"),
        ("a,b\n1,2\n", ["-k", "0"], "not a number from 1"),
        ("a,b\n1,2\n", ["--family", "a=cauchy"], "Unknown family 'cauchy'"),
        ("a,b\n1,2\n", ["-o", "t.csv"], "also the input"),
        ("a,b\n1,2\n", ["--model", "absent/m"], "folder does not exist"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(run, tmp_path, text, options, cause):
    (tmp_path / "t.csv").write_text(text)
    status, out, err = run("cluster", "t.csv", *options)
    assert (bool(status), out, err.count("\n")) == (True, "", 1)
    assert cause in err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("t.csv", text)]


def test_help_imports_nothing_heavy_and_standard_input_works():
    command = [sys.executable, "-X", "importtime", "-m", "latentia"]
    assert (
        "numpy" not in subprocess.run([*command, "--help"], capture_output=True, text=True, check=True).stderr
    )
    piped = subprocess.run(
        [*command, "cluster", "-", "-k", "2"],
        input=FAITHFUL.read_text(),
        capture_output=True,
        text=True,
        check=True,
    )
    assert "-1130.264" in piped.stdout
    assert not any(f" {heavy}\n" in piped.stderr for heavy in ("torch", "dask", "matplotlib"))


def test_cells_are_written_back_as_they_were(run, tmp_path):
    x = np.random.default_rng(0).normal(size=150)
    lines = [
        "x,version,code",
        *(f"{value:.3f},1.{row % 12},{'007' if row == 120 else 0.5}" for row, value in enumerate(x)),
    ]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    assert [
        line.rsplit(",", 3)[0]
        for line in run("cluster", "t.csv", "--columns", "x", "-k", 1, "-o", "-")[1].splitlines()
    ] == lines
    assert run("cluster", "t.csv", "--columns", "x", "-k", 1, "-o", "o.parquet")[0] == 0
    assert pd.read_parquet("o.parquet").code[120] == "007"


def test_an_imputed_file_reads_back_whatever_its_spellings(run, facts):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=60),
            "share": [f"{v:.1f}%" for v in rng.normal(20, 2, 60)],
            "code": ["001", "002", "003"] * 20,
            "gene": np.repeat(["AA", "Aa", "aa"], 20),
            "tick": ["yes", None] * 30,
            "nothing": None,
        }
    )
    frame.iloc[[3, 9], 1:3] = None
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    for name in ("t.csv", "t.parquet"):
        assert facts("impute", name, "-k", 1, "-o", "o.csv")["filled"] == {"share": 2, "code": 2}
        assert facts("cluster", "o.csv", "-k", 1)["levels"]["gene"] == ["AA", "Aa", "aa"]
        written = pd.read_csv("o.csv", dtype={"code": str})
        assert (set(written.code), written.tick.isna().sum()) == ({"001", "002", "003"}, 30)
        assert written.share.str.fullmatch(r"\d\d\.\d+%").all()


@pytest.mark.parametrize("streamed", [False, True])
def test_a_partitioned_folder_is_one_table(run, facts, monkeypatch, streamed):
    frame = table("faithful.csv").assign(half=["a", "b"] * 136)
    frame.to_parquet("one.parquet")
    frame.to_parquet("parts", partition_cols=["half"])
    expected = facts("cluster", "one.parquet", "-k", 2)
    monkeypatch.setattr(large, "STREAMED_CELLS", 0 if streamed else 10**9)
    found = facts("cluster", "parts", "-k", 2)
    assert (found["columns"], found["log_likelihood"]) == (
        expected["columns"],
        pytest.approx(expected["log_likelihood"]),
    )
    assert "inside the input folder" in run("cluster", "parts", "-o", "parts/out.parquet")[2]


def test_a_named_column_is_never_taken_for_an_identifier(facts):
    table("faithful.csv").assign(rank=range(272)).to_csv("t.csv", index=False)
    assert "rank" not in facts("cluster", "t.csv", "-k", 1)["columns"]
    assert "rank" in facts("cluster", "t.csv", "-k", 1, "--columns", "waiting,rank")["columns"]


def test_impute_takes_bounds(run, facts):
    pd.DataFrame(
        {"x": np.arange(200) % 7, "Score": [4.5, 5.25, 5.5, 6.75, 4.125, None, None, 6.5] * 25}
    ).assign(Score=lambda frame: frame.Score + np.linspace(0, 0.1, 200)).to_csv("t.csv", index=False)
    facts("impute", "t.csv", "--bounds", "score=:6", "--draws", 3, "-o", "o.csv")
    assert pd.read_csv("o.csv").Score[np.tile(pd.read_csv("t.csv").Score.isna(), 3)].max() <= 6


def test_one_family_for_all_columns_but_the_excluded(facts):
    path, options = TABLES / "penguins.csv", ["-k", 2, "--exclude", "Species,island,year", "-o", "o.csv"]
    found = facts("cluster", path, *options, "--family", "gaussian", "--family", "sex=categorical")
    measured = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
    assert found["columns"] == dict.fromkeys(measured, "gaussian") | {"sex": "categorical"}
    assert found["covariance_type"] == "full"
    assert pd.read_csv("o.csv").species.equals(pd.read_csv(path).species)


def test_cluster_with_predictors_covariates_and_groups(run, facts):
    rng = np.random.default_rng(0)
    age, patient = rng.normal(60, 10, 60).round(), np.tile(np.arange(60), 4)
    recovers, week = rng.logistic(size=60) > (age - 60) / 8, np.repeat(np.arange(4), 60)
    rows = pd.DataFrame({"Patient": [f"p{own}" for own in patient], "Age": age[patient], "Week": week})
    rows["Pain"] = rng.normal(7 - 2 * recovers[patient] * week)
    rows.to_csv("visits.csv", index=False)

    options = ["--predictors", "week", "--covariates", "age", "--group", "patient", "--columns", "pain"]
    found = facts("cluster", "visits.csv", *options, "--model", "m", "-o", "a.csv", "--report", "a.html")
    assert (found["n_components"], found["columns"]) == (2, {"Pain": "gaussian"})
    assert (found["predictor_names"], found["covariate_names"]) == (
        ["intercept", "Week"],
        ["intercept", "Age"],
    )
    np.testing.assert_allclose(found["parameters"]["coefficients"], [[[7, -2]], [[7, 0]]], atol=0.3)
    assert agreement(pd.read_csv("a.csv").cluster, recovers[patient]) == 1
    assert run("predict", "m", "visits.csv", "-o", "b.csv")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv("b.csv"), pd.read_csv("a.csv"))


def test_regimes_of_a_newest_first_file_of_prices(run, facts):
    is_wild = np.arange(600) // 100 % 2
    prices = 50 * np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.004 + 0.03 * is_wild)))
    rows = pd.DataFrame(
        {"day": pd.date_range("2020-01-01", periods=600).strftime("%d/%m/%Y"), "close": prices}
    )
    rows.to_csv("forward.csv", index=False)
    rows[::-1].to_csv("backward.csv", index=False)

    forward = facts("regimes", "forward.csv", "-k", 2, "--returns", "--lags", 0)
    found = facts("regimes", "backward.csv", "--columns", "close", "--model", "m", "-o", "a.csv")
    assert found["log_likelihood"] == pytest.approx(forward["log_likelihood"], abs=1e-3)
    assert all(words in " ".join(found["notes"]) for words in ("newest rows come first", "log returns"))
    assert agreement(pd.read_csv("a.csv").state, is_wild[::-1]) > 0.97
    assert run("predict", "m", "backward.csv", "-o", "b.csv")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv("b.csv"), pd.read_csv("a.csv"))

    one_way = facts("regimes", "forward.csv", "-k", 2, "--changes", "--lags", 2, "--left-to-right")
    assert one_way["predictor_names"] == ["intercept", "change in close[t-1]", "change in close[t-2]"]
    assert one_way["parameters"]["transmat"][1] == [0, 1]
