"""One small model for each family, option and kind of input.

Run this file when the format's version is raised. The files of earlier versions are never rewritten.
"""

import json
import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from released_models import FOLDER, TEXTS
from scipy import sparse, stats
from support import with_gaps

import latentia
from latentia import HMM, LDA, PLSA, VAE, BayesianGaussianMixture, GaussianMixture, Imputer, Mixture, families
from latentia.core.archive import FORMAT_VERSION
from latentia.families.gaussian.structures import CODES

GROUP = np.arange(120) // 10 % 2
HIGH = np.repeat(GROUP[:, None], 2, axis=1)
# NumPy freezes RandomState's stream, so that these rows are the same in every later version.
_random = np.random.RandomState(0)
REALS = _random.normal(4 * HIGH, 1 + HIGH * [0, 0.5]) @ [[1, 0.4], [0, 1]]
POSITIVES = _random.gamma(2 + 8 * HIGH, 3)
COUNTS = _random.poisson(_random.gamma(4, (2 + 12 * HIGH) / 4))
CODED = _random.binomial(2, np.tile(0.12 + 0.76 * HIGH, 2))
DAYS = _random.randint(5, 30, len(GROUP))
WIDE = _random.normal(size=(10, 6))
COLUMNS = {
    "size": with_gaps(REALS[:, 0], 0.1),
    "depth": REALS[:, 1],
    "visits": COUNTS[:, 0],
    "colour": np.array(["red", "green", "blue"])[CODED[:, 0]].tolist(),
    "member": CODED[:, 1] > 0,
    "answer": np.where(CODED[:, 2] > 0, "yes", "no").tolist(),
    "year": np.full(len(GROUP), 2020),
}
EVENTS = pd.DataFrame(
    {
        "days": DAYS,
        "orders": _random.poisson(DAYS * (0.1 + GROUP)),
        "won": _random.binomial(DAYS, 0.2 + GROUP / 2),
    }
)
LOG = pd.DataFrame(
    {"machine": np.repeat(list("abc"), 40), "minute": np.tile(np.arange(40), 3), "heat": REALS[:, 0]}
).iloc[::-1]
WORDS = _random.poisson(np.where(GROUP[:, None], [4, 3, 2, 0.1, 0.1, 0.1], [0.1, 0.1, 0.1, 2, 3, 4]))[:40]
IMAGE = (REALS[:, :1].reshape(12, 10, 1) * [20, 15, 10] + _random.normal(90, 5, (12, 10, 3))).astype(np.uint8)
FRAMES = _random.normal(100, 3, (6, 8, 8)) + 80 * (np.arange(6)[:, None, None] == np.arange(8))


@families.stored
@dataclass(frozen=True, eq=False)
class ShiftedGeometric(families.CustomFamily):
    first: int = 1

    def log_density(self, parameters, x):
        return stats.geom.logpmf(x[:, None] + 1 - self.first, parameters["chances"]).sum(axis=2)

    def statistics(self, x, weights, parameters):
        return {"rows": weights.sum(axis=0), "tries": weights.T @ (x + 1 - self.first)}

    def estimate(self, statistics, previous):
        return {"chances": statistics["rows"][:, None] / statistics["tries"]}

    def sample(self, parameters, components, rng):
        return rng.geometric(parameters["chances"][components]) - 1 + self.first


@families.stored
class NumericalRayleigh(families.NumericalFamily):
    positive = ("scales",)

    def log_density(self, parameters, x):
        return stats.rayleigh.logpdf(x, scale=parameters["scales"])

    def initial(self, x, weights):
        return {"scales": x[:, 0] @ weights / weights.sum(axis=0)}


@families.stored
@dataclass(frozen=True)
class Tally:
    rows: np.ndarray
    total: np.ndarray


@families.stored
class Unit:
    def __init__(self, length):
        self.length = length


@families.stored
@dataclass(frozen=True, eq=False)
class Lifetimes(families.CustomFamily):
    """Its option is an object, and its statistics are a dataclass."""

    unit: Unit = None

    def log_density(self, parameters, x):
        return stats.expon.logpdf(x / self.unit.length, scale=parameters["spread"]) - np.log(self.unit.length)

    def statistics(self, x, weights, parameters):
        return Tally(weights.sum(axis=0), x[:, 0] @ weights / self.unit.length)

    def estimate(self, statistics, previous):
        return {"spread": statistics.total / statistics.rows}


@families.stored
class OwnStudent(families.Student):
    pass


@families.stored
class Visits(Mixture):
    def __init__(self, n_components=2, owner="sales", random_state=None):
        super().__init__(n_components, "poisson", n_init=2, random_state=random_state)
        self.owner = owner


def case(estimator, X, **fit_options):
    """A function that fits the model, and the rows on which it is to answer."""
    if estimator.random_state is None:
        estimator.set_params(random_state=0)
    return lambda: estimator.fit(X, **fit_options), X


def online(estimator, X):
    fit, _ = case(estimator, X)
    return lambda: fit().partial_fit(X[:30]).partial_fit(X[10:]), X


def edited():
    model = GaussianMixture(2, random_state=0).fit(REALS)
    model.weights_, model.means_ = np.array([0.3, 0.7]), model.means_ + 0.5
    return model


def annotated():
    """As the command marks an image's mixture."""
    model = GaussianMixture(2, n_init=2, random_state=0).fit(REALS)
    model.smoothness_, model.owner = 0.5, {"name": "sales"}
    return model


def assigned():
    model = GaussianMixture(2, covariance_type="diag")
    model.weights_, model.means_, model.covariances_ = np.array([0.4, 0.6]), 4 * np.eye(2), np.ones((2, 2))
    return model


def watching(frames, **options):
    def fit():
        model = latentia.vision.BackgroundModel(**options)
        model.apply_stack(frames[:-1])
        return model

    return fit, frames[-1]


def segmenter(**options):
    return (
        lambda: latentia.vision.segmentation_of(IMAGE, 2, **options).mixtures[-1],
        IMAGE.reshape(-1, 3).astype(float),
    )


_gaussian = partial(GaussianMixture, 2, n_init=2)
_bayesian = partial(BayesianGaussianMixture, 3, n_init=2)
_mixture = partial(Mixture, 2, n_init=2)
_hmm = partial(HMM, 2, n_init=2)
_regressions = partial(Mixture, 2, predictors=["days", "site"], n_init=2)
VISITS = pd.DataFrame(
    {
        "x": REALS[:, 0],
        "y": CODED[:, 0],
        "z": POSITIVES[:, 0] * (DAYS % 4 > 0),
        "days": DAYS,
        "site": np.tile(["north", "south", "west"], 40),
    }
)
_vae = partial(VAE, 1, hidden_layer_sizes=(), max_iter=2)
_STRUCTURES = ("full", "tied", "diag", "spherical")
_FAMILY_ROWS = {
    "student": REALS,
    "lognormal": POSITIVES,
    "gamma": POSITIVES,
    "exponential": POSITIVES,
    "bernoulli": CODED > 0,
    "categorical": CODED,
    "multinomial": WORDS,
    "poisson": COUNTS,
    "negative_binomial": COUNTS,
}
_DEPENDENT = np.c_[np.full(len(REALS), np.nan), REALS, REALS.sum(axis=1), np.ones(len(REALS))]
_RELATED = pd.DataFrame(
    with_gaps(np.c_[REALS, REALS.sum(axis=1), REALS[:, 0] ** 2 + REALS[::-1, 1] / 9], 0.1),
    columns=list("abcd"),
).assign(spend=np.exp(REALS[:, 1]) * GROUP, shop=[f"shop {row // 3}" for row in range(120)])
_TIED = np.repeat([[0], [1.3], [2.9], [1.9]], [20, 20, 20, 1], axis=0)
_PRIORS = [families.Dirichlet(3), families.NormalInverseWishart([2, 2], 1, np.eye(2), 5)]

CASES = {
    **{f"gaussian-{name}": case(_gaussian(covariance_type=name), REALS) for name in (*_STRUCTURES, *CODES)},
    "gaussian-one-column": case(GaussianMixture(1), REALS[:, :1]),
    "gaussian-default-prior": case(_gaussian(prior="auto", covariance_type="diag"), REALS),
    "gaussian-priors": case(_gaussian(prior=_PRIORS), REALS),
    "gaussian-fixed": case(
        _gaussian(
            weights_init=[0.5, 0.5],
            means_init=np.array([[0, 0], [4, 5.0]]),
            precisions_init=np.array([np.eye(2)] * 2),
            fixed=("weights", "means"),
        ),
        REALS,
    ),
    "gaussian-ridge": case(
        _gaussian(reg_covar=1e-3, tol=1e-4, init_params="kmeans", accelerate=False), REALS
    ),
    "gaussian-shrunk": case(_gaussian(), WIDE),
    "gaussian-outlier": case(_gaussian(), np.r_[REALS, [[1e4, 1e4]]]),
    "gaussian-dependent": case(_gaussian(), np.c_[REALS, REALS.sum(axis=1)]),
    **{
        f"gaussian-dependent-{name}": case(_gaussian(covariance_type=name), _DEPENDENT)
        for name in ("tied", "diag", "spherical", "VEI")
    },
    "gaussian-annotated": (annotated, REALS),
    "gaussian-blanks": case(_gaussian(), with_gaps(REALS, 0.15)),
    "gaussian-weights-labels": case(
        _gaussian(), REALS, sample_weight=DAYS, labels=np.where(DAYS < 8, 1 - GROUP, -1)
    ),
    "gaussian-dropped": case(GaussianMixture(4), _TIED),
    "gaussian-selection": case(
        GaussianMixture([1, 2], covariance_type="auto", criterion="icl"), REALS[:, :1]
    ),
    "gaussian-unconverged": case(_gaussian(max_iter=1, random_state=np.random.RandomState(0)), REALS),
    "gaussian-warm": case(_gaussian(warm_start=True, random_state=np.random.default_rng(0)), REALS),
    "gaussian-float32": case(_gaussian(), REALS.astype(np.float32)),
    "gaussian-frame": case(_gaussian(), pd.DataFrame(REALS, columns=["a", "b"])),
    "gaussian-online": online(_gaussian(forgetting=0.2), REALS),
    "gaussian-edited": (edited, REALS),
    "gaussian-assigned": (assigned, REALS),
    "gaussian-from-parameters": (
        lambda: GaussianMixture.from_parameters([0.4, 0.6], [0, 4], [1, 2]),
        REALS[:, :1],
    ),
    "segmenter": segmenter(),
    "segmenter-box": segmenter(box=(2, 2, 6, 6)),
    **{f"variational-{name}": case(_bayesian(covariance_type=name), REALS) for name in _STRUCTURES[1:]},
    "variational-priors": case(
        _bayesian(
            weight_concentration_prior_type="dirichlet_distribution",
            weight_concentration_prior=0.5,
            mean_prior=[1, 1],
            mean_precision_prior=0.1,
            degrees_of_freedom_prior=4,
            covariance_prior=np.eye(2),
        ),
        REALS,
    ),
    "variational-dependent": case(_bayesian(), _DEPENDENT[:, 1:]),
    "variational-online": online(_bayesian(), REALS),
    **{f"mixture-{name}": case(_mixture(name), X) for name, X in _FAMILY_ROWS.items()},
    "mixture-student-diag-blanks": case(_mixture("student", "diag"), with_gaps(REALS, 0.1)),
    "mixture-binomial": case(
        _mixture(families.Binomial(2), prior={"binomial": families.Dirichlet([2, 3])}), CODED
    ),
    "mixture-exposure-trials": case(
        _mixture(
            {"orders": families.Poisson("days"), "won": families.Binomial("days")},
            prior={"poisson": families.GammaPrior(2, 10)},
        ),
        EVENTS,
    ),
    "mixture-overdispersed-exposure": case(
        _mixture({"orders": families.NegativeBinomial("days"), "won": None}), EVENTS
    ),
    "mixture-family-twice": case(
        _mixture({0: families.Gaussian("diag"), 1: families.Gaussian("spherical")}), REALS
    ),
    "mixture-fixed": case(_mixture("poisson", init={"rates": [[2, 2], [14, 14]]}, fixed="rates"), COUNTS),
    "mixture-sparse": case(_mixture("poisson"), sparse.csr_array(WORDS)),
    "mixture-pandas": case(_mixture(), pd.DataFrame(COLUMNS).astype({"colour": "category"})),
    "mixture-polars": case(_mixture(), pl.DataFrame(COLUMNS)),
    "mixture-arrow": case(_mixture(), pa.table(COLUMNS)),
    "mixture-selection": case(Mixture(range(1, 3), "poisson", criterion="aic"), COUNTS),
    "mixture-online": online(_mixture("gamma"), POSITIVES),
    "mixture-custom": case(_mixture(ShiftedGeometric(first=0)), COUNTS),
    "mixture-numerical": case(_mixture(NumericalRayleigh()), POSITIVES[:, :1]),
    "mixture-custom-objects": case(_mixture(Lifetimes(Unit(60))), POSITIVES[:, :1]),
    "mixture-family-subclass": case(_mixture(OwnStudent("tied")), REALS),
    "mixture-subclass": case(Visits(), COUNTS),
    "mixture-numbered-columns": case(_mixture({0: "gamma", 1: "lognormal"}), pd.DataFrame(POSITIVES)),
    "hmm-dropped": case(HMM(4, "gaussian", prior={"transmat": "auto"}), _TIED),
    "hmm-gaussian": case(_hmm("gaussian", "tied"), REALS, lengths=[50, 70]),
    "hmm-student": case(_hmm("student"), with_gaps(REALS, 0.1)),
    "hmm-categorical": case(_hmm("categorical", prior="auto"), CODED),
    "hmm-poisson": case(_hmm("poisson", prior={"transmat": families.Dirichlet([[5, 1], [1, 5]])}), COUNTS),
    "hmm-mixtures": case(_hmm("gaussian", "diag", n_mix=2), REALS),
    "hmm-id-time": case(_hmm(id="machine", time="minute"), LOG),
    "hmm-one-way": case(
        _hmm(init={"startprob": [1, 0], "transmat": [[0.9, 0.1], [0, 1]]}, fixed="startprob"), REALS[:20]
    ),
    "hmm-selection": case(HMM([1, 2], "poisson"), COUNTS),
    "hmm-online": online(_hmm(), REALS),
    "hmm-custom": case(_hmm(ShiftedGeometric(first=0)), COUNTS),
    "imputer-array": case(Imputer(1, n_replicates=0), with_gaps(REALS, 0.1)),
    "imputer-polars": case(Imputer(2, n_init=2, n_replicates=2), pl.DataFrame(COLUMNS)),
    "imputer-pandas-output": case(
        Imputer(1, n_replicates=2).set_output(transform="pandas"), with_gaps(REALS, 0.1)
    ),
    "imputer-mixture": case(Imputer(2, "gaussian", n_init=2, n_replicates=2), with_gaps(REALS, 0.1)),
    "imputer-relations": case(Imputer(1, bounds={"a": (-9, None)}), _RELATED),
    "plsa-counts": case(PLSA(2, smoothing=0.1), WORDS),
    "plsa-online": online(PLSA(2, forgetting=0.2), WORDS),
    "lda-sparse": case(LDA(2, [0.3, 0.6], 0.1, vocabulary=list("abcdef")), sparse.csr_array(WORDS)),
    "lda-frame": case(LDA(2, "auto"), pd.DataFrame(WORDS, columns=list("abcdef"))),
    "lda-numbered-columns": case(LDA(2), pd.DataFrame(WORDS, columns=range(10, 16))),
    "lda-selection": case(LDA(range(1, 4)), WORDS),
    "lda-texts": case(LDA(2, stop_words={"team"}, max_features=5), [*TEXTS, ""]),
    "lda-tokenizer": case(LDA(2, tokenizer=str.split), TEXTS),
    "lda-online": online(LDA(2), WORDS),
    "vae-bernoulli": case(_vae(), (CODED > 0).astype(float)),
    "vae-frame": case(_vae(covariance_type="spherical"), pd.DataFrame(REALS, columns=["a", "b"])),
    "background-grey": watching(FRAMES.astype(np.uint8), n_components=2, shadow=None, despeckle=False),
    "background-float": watching(FRAMES / 255, n_components=2, history=20, adapt_to_light=False),
}

_ATTRIBUTES = (
    "n_components_",
    "n_features_in_",
    "n_parameters_",
    "n_iter_",
    "converged_",
    "stop_reason_",
    "covariance_type_",
    "notes_",
    "outliers_",
    "families_",
    "levels_",
    "left_out_",
    "feature_names_in_",
    "vocabulary_",
    "log_likelihood_",
    "smoothness_",
    "owner",
)


# Version 1 had none of these.
_ZEROS = POSITIVES * (CODED[:, :2] > 0)
CASES |= {
    "mixture-ordinal": case(_mixture("ordinal"), CODED),
    "mixture-beta": case(_mixture("beta"), POSITIVES / (POSITIVES + 20)),
    "mixture-von_mises": case(_mixture(families.VonMises(24)), REALS % 24),
    "mixture-hurdle": case(_mixture(families.Hurdle(families.LogLike(-1, 2))), _ZEROS),
    "mixture-hurdle-counts": case(_mixture(families.Hurdle("poisson")), COUNTS),
    "mixture-zero-inflated": case(_mixture(families.ZeroInflated("negative_binomial")), COUNTS),
    "hmm-censored": case(_hmm(families.Censored("gaussian", upper=4)), REALS),
    "hmm-covariates": case(_hmm("student", covariates=[1], prior="auto"), REALS),
    "hmm-lags-changes": case(_hmm("gaussian", lags=1, changes={0: "returns"}), POSITIVES),
    "hmm-left-to-right": case(_hmm("poisson", transitions="left_to_right"), COUNTS, lengths=[20] * 6),
    "mixture-predictors": case(
        _regressions({"x": "gaussian", "y": "categorical", "z": families.Hurdle("gamma")}, prior="auto"),
        VISITS,
    ),
    "mixture-groups-covariates": case(
        _regressions(
            {"x": families.Censored("gaussian", upper=4), "y": families.ZeroInflated("negative_binomial")},
            covariates="age",
            group="z",
        ),
        VISITS.assign(z=np.arange(120) // 5, age=np.repeat(DAYS[:24], 5), y=COUNTS[:, 0] * (DAYS > 10)),
    ),
    "gaussian-factor": case(_gaussian(covariance_type="factor"), np.c_[REALS, POSITIVES]),
    "mixture-groups": case(Mixture("auto"), np.c_[np.exp(REALS), COUNTS]),
}


def answers(model, X):
    """A model's attributes and what it says of its rows, then the same after one more online step."""
    if hasattr(model, "apply"):
        return {"mask": int(model.apply(X).sum()), "background": model.background_image().mean().item()}
    if getattr(model, "tokenizer", None) is not None:
        model.set_params(tokenizer=str.split)  # A file holds only the function's name.
    found = {name: np.asarray(getattr(model, name)).tolist() for name in _ATTRIBUTES if hasattr(model, name)}
    if isinstance(model, Imputer):
        filled = [model.transform(X), *(model.draw(X, 1, random_state=0) if model.n_replicates else ())]
        if "_sklearn_output_config" in vars(model):
            found["output"] = type(filled[0]).__name__
        return found | {"filled": [float(np.asarray(table)[:, 0].astype(float).sum()) for table in filled]}
    for name, values in getattr(model, "parameters_", {}).items():
        found[f"parameter {name}"] = values.ravel()[:6].tolist()
    if hasattr(model, "selection_"):
        found["selection_"] = [[row["n_components"], row["log_likelihood"]] for row in model.selection_]
    for method in ("score_samples", "predict_proba", "transform"):
        if hasattr(model, method):
            found[method] = getattr(model, method)(X)[8:11].tolist()
    found["score"] = model.score(X)
    if hasattr(model, "partial_fit"):
        try:
            found["score after partial_fit"] = model.partial_fit(X).score(X)
        except latentia.InputError:  # It has no statistics that are sums.
            found["score after partial_fit"] = None
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, lines = FOLDER / f"v{FORMAT_VERSION}" / "options", []
    folder.mkdir(parents=True)
    for name, (fit, X) in CASES.items():
        (model := fit()).save(folder / f"{name}.latentia")
        lines.append(f"{json.dumps(name)}: {json.dumps(answers(model, X))}")
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
