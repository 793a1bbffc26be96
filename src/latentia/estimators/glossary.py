"""The arguments and attributes that mixtures, hidden Markov models and the imputer share, in numpydoc."""

ARGUMENTS = """
n_components : int, range or "auto"
    A number, several to choose from, or "auto" to go on while `criterion` improves.
family : str, Family or dict
    "auto" infers each column's family. Else a name such as "poisson", an object from `latentia.families`,
    or a dict from column to either, in which None leaves a column out.
covariance_type : str
    For the block of Gaussian columns: "full", "tied", "diag", "spherical", one of mclust's 14 codes such as
    "EEV", "auto" to choose among those, or "factor" for low rank plus diagonal. None is "full" where every
    column's family is named, and otherwise a choice among the plain structures.
n_factors : int
    The rank under `covariance_type="factor"`. None takes the number that stands out from noise, up to 10.
criterion : {"groups", "bic", "aic", "icl"}
    What chooses among numbers of components and covariance structures. "groups" seeks distinct groups, where
    the others seek a density. None is "bic" where every column's family is named, and otherwise "groups".
predictors : list of str
    Every other column is regressed on these, with an intercept and its family's usual link, in each
    component. Words get an indicator for each level but the first.
covariates : list of str
    The shares, or a hidden Markov model's transitions, are a multinomial logit of these.
init : dict
    Starting values by parameter name, such as `{"rates": [1, 5]}`. The rest are estimated from the rows
    that they suggest.
init_params : {"auto", "kmeans", "k-means++", "random", "random_from_data"}
    One kind of start, or with "auto" several.
fixed : str or collection of str
    The parameters to hold at their starting values. Fixed weights default to equal ones.
prior : "auto", prior, list or dict
    For MAP-EM: weak defaults, priors from `latentia.families`, or a dict from "weights", "covariates" or a
    family's name to a prior.
reg_covar : float
    A number is added to the variances, and turns off floors and repairs. None is a floor that follows the
    data's resolution.
warm_start : bool
    Whether `fit` goes on from the last fit.
checkpoint : path
    A file to keep progress in, and to resume from.
device : str
    "cuda" or "cuda:N" makes a mixture's passes over all the rows on a GPU.
verbose_interval : int
    Has no effect. scikit-learn's programs pass it.
X : array, frame, sparse matrix, path or Dask collection of shape (n_rows, n_columns)
    The rows, with NaN or null for blanks. A path is a Parquet or `.npy` file, which may exceed memory.
    A fitted model matches a frame's columns by name.
sample_weight : array of shape (n_rows,) or str
    How many times each row counts, or the name of a column that says so.
labels : array of shape (n_rows,) or str
    Each row's known component, -1 where it is unknown, or the name of a column that holds them.
n_samples : int
    How many rows to draw.
level : float
    The intervals' coverage.
path : path
    The file to write. It appears whole or not at all.
"""

RUN_ATTRIBUTES = """
log_likelihood_ : float
    The total over all rows, with constants, at the returned parameters.
history_ : ndarray of shape (n_iter_,)
    The objective after each step of the winning run.
converged_, stop_reason_, n_iter_ : bool, str, int
    How the winning run ended.
n_passes_ : int
    All passes over the data, with other starts and rejected steps.
notes_ : list of str
    The fit's warnings.
"""

ATTRIBUTES = (
    """
n_components_, covariance_type_, n_parameters_ : int, str, int
    What was chosen. Fixed parameters do not count.
selection_ : list of dict
    Each candidate's criterion and, as "model", its fitted estimator.
families_, levels_, left_out_ : dict
    By column: its family, a category's levels, and why a column is not modelled.
outliers_ : ndarray of int
    The rows that were set aside, counted from 0."""
    + RUN_ATTRIBUTES
)

MIXTURE_SETUP = """
>>> import numpy as np
>>> import latentia
>>> X = np.random.default_rng(0).normal([[0]] * 50 + [[6]] * 50)
>>> model = latentia.Mixture(2, "gaussian", random_state=0).fit(X)
"""

TOPIC_ARGUMENTS = """
n_components : int, range or "auto"
    A number of topics, or several to choose from by held-out perplexity. "auto" tries up to 50.
init : array of shape (n_components, n_words)
    A starting `components_`, in place of the search.
max_doc_update_iter : int
    The most updates of one document's mix in one pass.
mean_change_tol : float
    A document's mix has settled when an update changes it by less than this, on average.
tokenizer : callable
    From a text to its words. The default folds case and reads English and Chinese.
stop_words : "auto", collection of str or None
    The words to drop. "auto" has lists for English and Chinese, and None keeps all words.
min_df : int, float or "auto"
    Drop words that are in fewer texts than this number or share.
    "auto" is 2 from 50 texts on, and 1 below.
max_df : int or float
    Drop words that are in more texts than this number or share.
max_features : int or None
    Keep only this many of the commonest words.
vocabulary : sequence of str
    The words to count in texts, or the names of a count matrix's columns.
    By default `fit` learns them.
X : texts of shape (n_documents,), or counts of shape (n_documents, n_words)
    Texts are a list or a column of strings. Counts are an array, a sparse matrix, a frame, or Parquet
    or `.npy` files.
sample_weight : array of shape (n_documents,) or str
    How many times each document counts, or the name of a column that says so.
path : path
    The file to write. It appears whole or not at all.
"""

TOPIC_ATTRIBUTES = """
topic_word_ : ndarray of shape (n_components, n_words)
    Each topic's word probabilities.
weights_ : ndarray of shape (n_components,)
    Each topic's share of the corpus's words.
vocabulary_ : list of str or None
    The words, if they have names.
n_components_, selection_ : int, list of dict
    The number of topics, and each candidate's "perplexity" and "model".
empty_documents_ : ndarray of int
    The rows without a known word.
n_inner_iter_ : float
    The updates of one document's mix, over all passes.""" + RUN_ATTRIBUTES.replace(
    "all rows, with constants,", "all documents, without multinomial coefficients,"
)

TOPIC_SETUP = """
>>> import latentia
>>> texts = ["goal team goal match", "team match goal", "bank rates bank", "rates bank inflation"]
>>> model = latentia.LDA(2, random_state=0).fit(texts)
"""
