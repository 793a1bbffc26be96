import base64
import io
import os
import re
import shutil
import subprocess
import sys
import warnings
from html import escape

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from PIL import Image
from support import TABLES, blobs, table

from latentia import HMM, PLSA, BayesianGaussianMixture, GaussianMixture, Imputer, Mixture
from latentia.estimators.summary import Findings
from latentia.report import pictures_for, write_report

QUICK = {"n_init": 2, "random_state": 0}
HOSTILE = '</svg><script>alert("x")</script>'


@pytest.fixture(scope="module")
def hostile_page(tmp_path_factory):
    X, components = blobs()
    cities = np.array(["北京", "<img src=x>", "$\\no$"])[components]
    X = pa.table({"收入": X[:, 0], HOSTILE: X[:, 1], "城市": cities})
    model, path = Mixture(3, **QUICK).fit(X), tmp_path_factory.mktemp("report") / "report.html"
    write_report(path, HOSTILE, model.summary().findings, pictures_for(model, X))
    return path


def x_labels(pictures):
    return [picture.image.axes[0].get_xlabel() for picture in pictures]


@pytest.mark.parametrize(
    ("model", "name", "expected"),
    [
        (
            GaussianMixture([1, 2], **QUICK),
            "faithful",
            ["eruptions", "eruptions", "component", "number of components", "step"],
        ),
        (BayesianGaussianMixture(2, **QUICK), "faithful", ["eruptions", "eruptions", "component", "step"]),
        (Mixture(3, **QUICK), "galaxies", ["velocity", "step"]),
        (HMM(2, **QUICK), "faithful", ["step", "eruptions", "state", "to state", "step"]),
        (
            Imputer(2, n_replicates=0, **QUICK),
            "airquality",
            ["blank in", "Ozone", "Solar.R", "number of components", "step"],
        ),
        (
            Imputer(2, "gaussian", n_replicates=0, **QUICK),
            "airquality",
            ["blank in", "Ozone", "Solar.R", "component", "step"],
        ),
    ],
)
def test_each_model_gets_its_pictures(model, name, expected):
    X = pa.Table.from_pandas(table(f"{name}.csv"))
    assert x_labels(pictures_for(model.fit(X), X)) == expected


def test_without_rows_the_model_alone_is_shown():
    model = Mixture(2, **QUICK).fit(table("carcinoma.csv"))
    assert x_labels(pictures_for(model)) == ["component", "step"]


def test_topics_render_without_a_chinese_font_in_matplotlib(tmp_path, monkeypatch):
    monkeypatch.setattr("latentia.plots.style._CHINESE_FONTS", ())
    counts = np.random.default_rng(0).multinomial(30, [[0.7, 0.3, 0], [0, 0.2, 0.8]] * 20)
    model = PLSA(2, random_state=0).fit(pd.DataFrame(counts, columns=["石油", "价格", "银行"]))
    with warnings.catch_warnings(action="error", category=UserWarning):
        write_report(tmp_path / "r.html", "Topics", model.summary().findings, pictures_for(model))
    assert (tmp_path / "r.html").read_text("utf-8").count(">石油</text>") == 2


def test_multinomial_columns_get_no_density():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.multinomial(20, [[0.1, 0.9], [0.8, 0.2]] * 30), columns=["no", "yes"])
    pictures = pictures_for(Mixture(2, "multinomial", **QUICK).fit(X), X)
    assert x_labels(pictures)[:2] == ["no", "component"]


def test_users_text_is_escaped_and_stays_text(hostile_page):
    page = hostile_page.read_text("utf-8")
    assert f"<h1>{escape(HOSTILE)}</h1>" in page
    assert not re.search("<script|<img", page)
    assert ">收入</text>" in page
    assert ">城市 = $\\no$</text>" in page


def test_the_page_refers_to_nothing_outside(hostile_page):
    targets = re.findall(r'(?:href="|src="|url\()(.)', hostile_page.read_text("utf-8"))
    assert set(targets) <= {"#", "d"}  # Anchors and data URLs.
    assert targets


def test_arrays_notes_and_captions(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    findings = Findings("Two regions", ["600 pixels."], notes=["Too <dark>."])
    write_report(tmp_path / "r.html", "bad\udcff.png", findings, [(HOSTILE, pixels)])
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "Too &lt;dark&gt;." in page
    assert page.count(escape(HOSTILE)) == 2
    encoded = re.search('base64,([^"]*)', page)[1]
    assert np.array_equal(Image.open(io.BytesIO(base64.b64decode(encoded))), pixels)


def test_many_rows_make_a_small_page(tmp_path):
    model = GaussianMixture.from_parameters([0.5, 0.5], [(0, 0), (5, 5)], [1, 1], "spherical")
    pictures = pictures_for(model, model.sample(100_000, random_state=0)[0])
    write_report(tmp_path / "r.html", "Many", model.summary().findings, pictures)
    assert 50_000 < (tmp_path / "r.html").stat().st_size < 600_000


def test_a_failure_leaves_the_old_report(tmp_path):
    (path := tmp_path / "r.html").write_text("old")
    (broken := Figure()).text(0, 0, "$\\no$")
    with pytest.raises(ValueError, match="Unknown symbol"):
        write_report(path, "", Findings("", []), [("", broken)])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_report_needs_neither_pandas_nor_pyplot(tmp_path):
    script = f"""
import sys

class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoPandas())
import pyarrow.csv, latentia, latentia.report as report
X = pyarrow.csv.read_csv({str(TABLES / "penguins.csv")!r})
model = latentia.Mixture(2, n_init=1).fit(X)
report.write_report("r.html", "Penguins", model.summary().findings, report.pictures_for(model, X))
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert "bill_length_mm" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_chromium_shows_the_pictures_and_no_injected_element(hostile_page, tmp_path):
    command = [
        "chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
        "--disable-background-networking", "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
        f"--user-data-dir={tmp_path / 'profile'}", "--window-size=1000,1800",
        f"--screenshot={tmp_path / 'page.png'}", "--dump-dom", hostile_page.as_uri(),
    ]  # fmt: skip
    document = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=60).stdout
    assert document.count("</svg>\n<figcaption>") == document.count("<figure>") >= 3
    assert not re.search("<script|<img", document)
    pixels = np.array(Image.open(tmp_path / "page.png").convert("RGB"), int)
    green = np.abs(pixels - (51, 177, 143)).max(axis=-1) < 12  # The third component's points, on white.
    assert green.sum() > 1000
