"""The model file's content: released files open whole, the manual describes it, and an edited one is safe."""

import copy
import json
import re

import numpy as np
import pytest
from released_models import FOLDER, MODELS, answer
from released_options import CASES, REALS, answers
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import ROOT, blobs

import latentia
from latentia import InputError, ModelFileError
from latentia.core.archive import FORMAT_VERSION, read_archive, write_archive

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CURRENT = FOLDER / f"v{FORMAT_VERSION}"
OPTION_FILES = sorted(FOLDER.glob("*/options/*.latentia"))


def opened(path):
    if "vae" in path.name:
        pytest.importorskip("torch")
    return latentia.load(path)


def document_of(name, version=FORMAT_VERSION):
    return read_archive(FOLDER / f"v{version}" / "options" / f"{name}.latentia", lambda document: document)


def places_in(node, path=()):
    children = (
        node.items() if isinstance(node, dict) else enumerate(node[:2]) if isinstance(node, list) else ()
    )
    for key, child in children:
        yield (*path, key), child
        yield from places_in(child, (*path, key))


def loaded_with(document, path, edit, target):
    node = document = copy.deepcopy(document)
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = edit(node[path[-1]])
    write_archive(document, target)
    return latentia.load(target)


def assert_same(found, expected, rtol):
    for name, value in expected.items():
        if np.asarray(value).dtype.kind == "f":
            np.testing.assert_allclose(found[name], value, rtol=rtol, atol=rtol / 1000, err_msg=name)
        else:
            assert found[name] == value, name


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.latentia")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_released_file_gives_its_old_answers(path):
    expected = json.loads(path.with_name("answers.json").read_text())[path.stem]
    np.testing.assert_allclose(answer(opened(path), MODELS[path.stem]()[1]), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("path", OPTION_FILES, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_a_released_file_of_any_option_opens_whole_and_is_saved_again_whole(path, tmp_path):
    model, rows = opened(path), CASES[path.stem][1]
    model.save(tmp_path / "again")
    again = latentia.load(tmp_path / "again")
    assert vars(again).keys() == vars(model).keys()
    found = answers(model, rows)
    assert_same(found, json.loads(path.with_name("answers.json").read_text())[path.stem], rtol=1e-6)
    assert_same(answers(again, rows), found, rtol=0)


def test_the_current_format_has_its_released_files():
    assert {path.stem for path in CURRENT.glob("*.latentia")} == set(MODELS)
    assert {path.stem for path in CURRENT.glob("options/*.latentia")} == set(CASES)


def test_every_attribute_comes_back(tmp_path):
    original = latentia.GaussianMixture(range(2, 4), random_state=0).fit(blobs()[0])
    original.sample(3)
    original.save(tmp_path / "model")
    loaded = latentia.load(tmp_path / "model")
    assert vars(loaded).keys() == vars(original).keys()
    assert loaded.get_params() == original.get_params()
    assert (loaded.selection_[0]["model"].means_ == original.selection_[0]["model"].means_).all()
    assert (loaded.sample(3)[0] == original.sample(3)[0]).all()


@pytest.mark.parametrize("name", ["gaussian-shrunk", "gaussian-dropped", "hmm-dropped"])
def test_a_warm_start_from_a_file_of_version_1_keeps_the_repair(name):
    model = latentia.load(FOLDER / "v1" / "options" / f"{name}.latentia")
    means, note = model.means_, model.notes_[0]
    assert re.search("shrunk|dropped", note)
    model.set_params(warm_start=True).fit(CASES[name][1])
    np.testing.assert_allclose(model.means_, means, atol=1e-3)
    assert model.notes_[0] == note


def test_the_manual_names_every_key():
    manual, keys = (ROOT / "docs" / "model-file.md").read_text(), set()
    for path in CURRENT.glob("options/*.latentia"):
        for place, _ in places_in(document_of(path.stem)["model"]):
            # Below these, the keys are the user's, NumPy's, or names that other pages give.
            if not {
                "arguments",
                "attributes",
                "family",
                "generator",
                "parameters",
                "replicates",
                "candidates",
            } & set(place[:-1]):
                keys |= set(str(place[-1]).split("."))
    users = {"rows", "tries", "total"}
    assert {
        key for key in keys - users if not key.isdigit() and not re.search(rf"`{key}[`.]", manual)
    } == set()


def test_the_document_alone_gives_the_density():
    fit = document_of("gaussian-tied")["model"]["fit"]
    own = fit["families"][0]["parameters"]
    parts = zip(fit["structure"]["parameters"]["weights"], own["means"], own["covariances"], strict=True)
    density = sum(weight * stats.multivariate_normal(*normal).pdf(REALS) for weight, *normal in parts)
    assert np.log(density).sum() == pytest.approx(fit["diagnostics"]["log_likelihood"])


def with_nan(array):
    return np.where(np.arange(array.size).reshape(array.shape) == 0, np.nan, array)


@pytest.mark.parametrize("edit", [lambda array: array[:1], lambda array: array[..., :-1], with_nan])
@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("gaussian-full", ["families", 0, "parameters", "covariances"]),
        ("gaussian-priors", ["families", 0, "calibration", "prior", "scatter"]),
        ("gaussian-dependent", ["dependences", 0, "loadings"]),
        ("mixture-student", ["families", 0, "calibration", "centre"]),
        ("mixture-gamma", ["families", 0, "calibration", "mean_features"]),
        ("hmm-poisson", ["structure", "parameters", "transmat"]),
        ("hmm-poisson", ["structure", "prior_counts", "transmat"]),
        ("imputer-mixture", ["mixture", "fit", "families", 0, "parameters", "means"]),
        ("imputer-relations", ["model", "prior", "covariance"]),
        ("imputer-relations", ["model", "links", 0, "limits"]),
        ("imputer-relations", ["model", "links", 5, "shares"]),
        ("imputer-relations", ["model", "calibration", "offsets"]),
        ("imputer-relations", ["model", "evidence"]),
        ("lda-frame", ["parameters", "components"]),
        ("vae-frame", ["parameters", "decoder.0.weight"]),
        ("background-grey", ["light"]),
        ("background-grey", ["mixtures", "components"]),
    ],
)
def test_an_edited_array_is_named(name, path, edit, tmp_path):
    with pytest.raises(ModelFileError, match=path[-1]):
        loaded_with(document_of(name), ["model", "fit", *path], edit, tmp_path / "model")


def test_an_edited_file_of_version_1_is_checked_too(tmp_path):
    with pytest.raises(ModelFileError, match="means"):
        loaded_with(
            document_of("mixture-student", 1), ["model", "state", "means_"], with_nan, tmp_path / "model"
        )


def test_statistics_and_replicates_are_checked_before_their_use(tmp_path):
    path = ["model", "fit", "statistics", "counts"]
    model = loaded_with(document_of("gaussian-full"), path, lambda counts: counts[:1], tmp_path / "model")
    with pytest.raises(InputError, match="statistics"):
        model.partial_fit(REALS)
    path = ["model", "fit", "replicates", "weights"]
    model = loaded_with(document_of("imputer-mixture"), path, lambda own: own[:, :1], tmp_path / "model")
    with pytest.raises(InputError, match="replicates' weights"):
        model.draw(CASES["imputer-mixture"][1])


@pytest.mark.parametrize("name", ["_fitted", "means_", "predict"])
def test_an_attached_attribute_replaces_nothing(name, tmp_path):
    with pytest.raises(ModelFileError, match=f"not replace {name}"):
        loaded_with(
            document_of("gaussian-full"), ["model", "attributes"], lambda _: {name: 1}, tmp_path / "model"
        )


def edits_of(entry):
    if isinstance(entry, np.ndarray):
        return [None, np.tile(entry, 2), entry[None], -entry.astype(float) - 1, np.empty(0)]
    if isinstance(entry, list):
        return [None, [], entry * 2]
    return [None, "other", -1, 10**6]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "name", ["mixture-pandas", "mixture-exposure-trials", "hmm-mixtures", "lda-frame", "imputer-relations"]
)
def test_any_edit_of_a_fit_is_refused_or_harmless(name, tmp_path):
    document, n_refused = document_of(name), 0
    document["model"]["fit"]["candidates"] = None
    for place, entry in places_in(document["model"]["fit"], ("model", "fit")):
        for value in edits_of(entry):
            try:
                answers(
                    loaded_with(document, place, lambda _, value=value: value, tmp_path / "model"),
                    CASES[name][1],
                )
            except (ModelFileError, InputError):
                n_refused += 1
    assert n_refused > 50


def reloaded(model, tmp_path):
    model.save(tmp_path / "model.latentia")
    return latentia.load(tmp_path / "model.latentia")


def test_a_step_of_a_pipeline_is_saved(tmp_path):
    pipeline = make_pipeline(StandardScaler(), latentia.GaussianMixture(2, random_state=0)).fit(REALS)
    assert np.array_equal(reloaded(pipeline[-1], tmp_path).means_, pipeline[-1].means_)


@latentia.families.stored
class Passing(latentia.GaussianMixture):
    def __init__(self, n_components=2, **others):
        super().__init__(n_components, **others)


def test_a_subclass_that_passes_its_arguments_on_is_saved(tmp_path):
    model = Passing(covariance_type="spherical", random_state=0).fit(REALS)
    loaded = reloaded(model, tmp_path)
    assert (loaded.covariance_type, loaded.score(REALS)) == ("spherical", model.score(REALS))


def test_a_users_note_is_kept(tmp_path):
    model = latentia.GaussianMixture(2, random_state=0).fit(REALS)
    model.notes_.append("checked")
    assert reloaded(model, tmp_path).partial_fit(REALS).notes_ == ["checked"]


def test_a_date_is_refused_by_name(tmp_path):
    model = latentia.GaussianMixture(1).fit(REALS)
    model.made = np.datetime64("2020-01-01")
    with pytest.raises(ModelFileError, match="datetime64"):
        reloaded(model, tmp_path)


def test_pruned_topics_and_an_array_of_words_are_saved(tmp_path):
    counts = np.random.default_rng(0).poisson(np.repeat(np.eye(3), 2, axis=1).repeat(10, axis=0) * 5 + 0.1)
    model = latentia.LDA(3, random_state=0).fit(counts)
    shares = model.weights_[[0, 2]]
    model.components_, model.vocabulary_ = model.components_[[0, 2]], np.array(list("abcdef"))
    loaded = reloaded(model, tmp_path)
    assert loaded.top_words(1) == model.top_words(1)
    assert loaded.weights_ == pytest.approx(shares / shares.sum())


@pytest.mark.parametrize("name", ["rounded_transitions", "unscaled_weights", "one_triangle", "pruned_topics"])
def test_a_file_of_version_1_that_was_edited_before_saving_predicts_as_it_did(name):
    record = np.load(FOLDER / "v1" / "edited" / f"{name}.npz")
    model = latentia.load(FOLDER / "v1" / "edited" / f"{name}.latentia")
    assert np.array_equal(model.predict(record["rows"]), record["predictions"])
