"""Everything public has numpydoc, and its examples run."""

import dataclasses
import doctest
import inspect
import re
import subprocess
import sys
from importlib import import_module

import matplotlib
import pytest
from matplotlib import pyplot

import latentia
from latentia.core.documentation import documented
from latentia.engine.em import Result
from latentia.estimators.pooling import Pooled
from latentia.estimators.stepper import Stepper
from latentia.estimators.uncertainty import Bootstrap
from latentia.families import CustomFamily, Dirichlet, Family, NumericalFamily
from latentia.inputs.text import read_texts
from latentia.models.fitted.forecast import Forecast
from latentia.report import Picture
from latentia.tables import Table
from latentia.testing import check_family
from latentia.vision.motion import TrackedVideo
from latentia.vision.segmentation import Segmentation

PACKAGES = ["latentia", *(f"latentia.{name}" for name in ("families", "plots", "report", "tables", "vision"))]
# Results, whose fields are described as attributes.
RECORDS = [Bootstrap, Forecast, Picture, Pooled, Result, Segmentation, Table, TrackedVideo]
# The other methods of families and priors serve the engine.
WRITTEN_BY_USERS = {
    CustomFamily: ["log_density", "statistics", "estimate", "sample", "n_parameters"],
    NumericalFamily: ["initial"],
}


def is_ours(member):
    return (getattr(member, "__module__", None) or "").startswith("latentia")


def method_names(cls):
    if issubclass(cls, Family | Dirichlet):
        return WRITTEN_BY_USERS.get(cls, [])
    # scikit-learn generates the `set_..._request` methods.
    return [name for name in dir(cls) if not re.fullmatch(r"_.*|set_\w+_request", name)]


def public_objects():
    listed = [getattr(package, name) for package in map(import_module, PACKAGES) for name in package.__all__]
    found = [own for own in [*listed, *RECORDS, Stepper, check_family, read_texts] if callable(own)]
    for cls in [own for own in found if inspect.isclass(own)]:
        members = (getattr(cls, name) for name in method_names(cls))
        found += [member for member in members if inspect.isroutine(member) and is_ours(member)]
    return {own.__qualname__: own for own in found}


PUBLIC = public_objects()


def sections(target):
    parts = re.split(r"\n\n(\w+)\n-{4,}\n", inspect.cleandoc(target.__doc__))
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def described(section):
    """The names whose entries have a description below them."""
    heads = re.findall(r"(?m)^\**(\w+(?:, \w+)*)(?: : .+)?\n {4}\S", section)
    return [name for head in heads for name in head.split(", ")]


def arguments(target):
    if inspect.isclass(target) and issubclass(target, Exception):
        return []
    if inspect.isclass(target) and issubclass(target, Family):
        return [own.name for own in dataclasses.fields(target) if own.init and not own.kw_only]
    return [name for name in inspect.signature(target).parameters if name != "self"]


def test_the_search_finds_functions_classes_and_inherited_methods():
    assert {"load", "segment", "Poisson", "TopicEstimator.top_words", "Stepper.m_step"} <= set(PUBLIC)


@pytest.mark.parametrize("name", [name for name, own in PUBLIC.items() if own not in RECORDS])
def test_each_argument_and_the_result_are_described(name):
    target = PUBLIC[name]
    found = sections(target)
    assert described(found.get("Parameters", "")) == arguments(target)
    if not inspect.isclass(target):
        assert ("Returns" in found) == (inspect.signature(target).return_annotation not in (None, "None"))


def test_no_signature_spells_out_numpys_aliases():
    functions = {name: own for name, own in PUBLIC.items() if arguments(own)}
    assert not [name for name, own in functions.items() if "numpy._typing" in str(inspect.signature(own))]


@pytest.mark.parametrize("record", RECORDS)
def test_each_field_of_a_result_is_described(record):
    assert sorted(described(sections(record)["Attributes"])) == sorted(arguments(record))


@pytest.mark.parametrize("name", [name for name, own in PUBLIC.items() if inspect.isclass(own)])
def test_properties_are_described(name):
    members = {own: getattr(PUBLIC[name], own) for own in method_names(PUBLIC[name])}
    assert not [own for own, member in members.items() if isinstance(member, property) and not member.__doc__]


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch):
    text = sections(PUBLIC[name])["Examples"]
    if "VAE(" in text:
        pytest.importorskip("torch")
    if "import av" in text:
        pytest.importorskip("av")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    example = doctest.DocTestParser().get_doctest(text, {"__name__": "example"}, name, None, 0)
    report = []
    result = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    pyplot.close("all")
    assert result.attempted
    assert not result.failed, "".join(report)


def test_shared_arguments_come_in_the_signatures_order_with_their_defaults():
    @documented("size : int\n    Shared.\nname : str\n    Shared.", setup=">>> first")
    def function(name, size=3):
        """Summary.

        Parameters
        ----------
        name : str
            Its own.

        Examples
        --------
        >>> second
        """

    assert sections(function) == {
        "Parameters": "name : str\n    Its own.\nsize : int, default=3\n    Shared.",
        "Examples": ">>> first\n>>> second",
    }


def test_the_library_imports_without_docstrings():
    program = "import latentia; print(latentia.ascend.__doc__, latentia.__version__)"
    done = subprocess.run([sys.executable, "-OO", "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["None", latentia.__version__]
