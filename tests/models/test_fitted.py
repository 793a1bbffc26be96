"""The fitted model is a fixed view of an estimator's attributes, and all that the layers above may use."""

import ast
import pickle

import numpy as np
import pytest
from support import ROOT, blobs

from latentia import HMM, GaussianMixture

X = blobs()[0]


@pytest.mark.parametrize("kind", [GaussianMixture, HMM])
def test_an_edit_gives_a_new_fitted_model_and_leaves_the_old_one(kind):
    estimator = kind(3, n_init=1, random_state=0).fit(X)
    before, rows = estimator.model_, estimator.read(X)
    scores = before.score_samples(rows)
    assert estimator.model_ is before
    estimator.means_ += 1
    np.testing.assert_allclose(estimator.score_samples(X + 1), scores)
    assert (before.score_samples(rows) == scores).all()
    assert pickle.loads(pickle.dumps(estimator)).score(X) == estimator.score(X)


@pytest.mark.parametrize("folder", ["cli", "plots", "report", "vision"])
def test_the_upper_layers_read_no_other_objects_privates(folder):
    found = []
    for path in (ROOT / "src" / "latentia" / folder).glob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)} | {"_replace", "_fields"}
        found += [
            f"{path.name}: {ast.unparse(node)}"
            for node in nodes
            if isinstance(node, ast.Attribute)
            and node.attr.startswith("_")
            and not node.attr.startswith("__")
            and node.attr not in own
            and ast.unparse(node.value) != "self"
        ]
    assert found == []
