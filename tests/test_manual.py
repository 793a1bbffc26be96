"""The examples, and the Python in the README and the manual, run as they stand."""

import re
import runpy
import shutil

import matplotlib
import pytest
from support import ROOT

import latentia
from latentia.cli.arguments import parser

matplotlib.use("Agg")

#: What each example must print.
EXAMPLES = {
    "churn": r"365 days: (99|100)%",
    "custom_model": r"y = (0.9|1.0|1.1) \+2.0 x",
    "customers_who_left": r"last week: 1[89]\d\. In truth: 193",
    "digits": r"per digit: -19\.",
    "dining_times": r"3 components",
    "exam_scores": r"true one: \[\[0.966 0.034\]\]",
    "old_faithful": r"-1130.264",
    "penguins": r"After: .*'body_mass_g': 3\d\d\d",
    "segment_image": r"found: 4",
    "topics": r"4 topics",
    "track_motion": r"95 \[Box\(id=1, x=22\d, y=11\d, .*Box\(id=2, x=7\d, y=5\d",
    "two_coins": r"Step 1: \[0.713  0.5813\]",
    "vae_digits": r"per digit: -(17|18|19)\.",
}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_an_example_runs(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path), run_name="__main__")
    assert re.search(EXAMPLES[path.stem], capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_its_links_resolve(page, tmp_path, monkeypatch):
    text, names = page.read_text(), {"__name__": "manual"}
    shutil.copytree(ROOT / "examples" / "data", tmp_path / "examples" / "data")
    monkeypatch.chdir(tmp_path)
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(compile(code, str(page), "exec"), names)
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


def test_the_reference_has_every_argument_and_option():
    reference, commands = ((ROOT / "docs" / name).read_text() for name in ("reference.md", "command.md"))
    for name in ("GaussianMixture", "BayesianGaussianMixture", "Mixture", "HMM", "Imputer"):
        assert [own for own in getattr(latentia, name)().get_params() if f"`{own}`" not in reference] == []
    for command in parser()._subparsers._group_actions[0].choices.values():
        assert [
            option for option in re.findall(r"--\w+", command.format_usage()) if option not in commands
        ] == []
