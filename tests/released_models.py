"""One small model of every kind. Run this file to write them when the format's version is raised.

The files of earlier versions are never rewritten: the tests prove that they still open.
"""

import json
import re
from pathlib import Path

import numpy as np
from support import blobs, table

import latentia
from latentia.core.archive import FORMAT_VERSION

FOLDER = Path(__file__).parent / "released"
TEXTS = ["goal team coach goal", "oven butter flour oven", "team goal coach", "butter oven flour"] * 3


def every_family():
    counts = np.arange(60)[:, None] * np.arange(3, 15) % 11
    names = [
        "gaussian",
        "student",
        "lognormal",
        "gamma",
        "exponential",
        "categorical",
        "poisson",
        "negative_binomial",
        "multinomial",
        "multinomial",
    ]
    family = dict(enumerate(names)) | {10: latentia.families.Binomial(11), 11: "bernoulli"}
    X = np.c_[counts[:, :11] + 1, counts[:, 11] > 5]
    return latentia.Mixture(2, family, n_init=1, prior="auto", random_state=0).fit(X), X


def fitted(estimator, X):
    return estimator.set_params(random_state=0).fit(X), X


def background():
    frames, model = (
        np.arange(6 * 8 * 8 * 3, dtype=np.uint8).reshape(6, 8, 8, 3),
        latentia.vision.BackgroundModel(),
    )
    model.apply_stack(frames)
    return model, frames[2]


MODELS = {
    "gaussian": lambda: fitted(latentia.GaussianMixture(range(2, 4)), np.c_[blobs()[0], np.ones(600)]),
    "variational": lambda: fitted(latentia.BayesianGaussianMixture(4, n_init=1), blobs()[0]),
    "families": every_family,
    "imputer": lambda: fitted(latentia.Imputer(2, n_replicates=2), table("airquality.csv").iloc[:, :4]),
    "hmm": lambda: fitted(latentia.HMM(2, n_init=1), table("penguins.csv")),
    "plsa": lambda: fitted(latentia.PLSA(2), TEXTS),
    "lda": lambda: fitted(latentia.LDA(2), TEXTS),
    "vae": lambda: fitted(latentia.VAE(1, hidden_layer_sizes=(3,), max_iter=2), blobs()[0]),
    "background": background,
}


def answer(model, X):
    """What a model says of its data, and says again after one more online step if it can take one."""
    if hasattr(model, "apply"):
        return [model.apply(X).sum().item(), model.background_image().mean().item()]
    assert re.search(rf"\b{model.n_components_} (component|state|topic|latent dimension)", model.summary())
    if hasattr(model, "partial_fit"):
        return [model.score(X), model.partial_fit(X).score(X)]
    return np.asarray(model.transform(X), float).mean(axis=0).tolist()


if __name__ == "__main__":
    folder, answers = FOLDER / f"v{FORMAT_VERSION}", {}
    folder.mkdir(parents=True)
    for name, build in MODELS.items():
        model, X = build()
        model.save(folder / f"{name}.latentia")
        answers[name] = answer(model, X)
    (folder / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
