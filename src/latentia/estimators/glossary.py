"""The arguments and attributes that mixtures, hidden Markov models and the imputer share, in numpydoc."""

ARGUMENTS = """
n_components : int, range or "auto"
    A number, several to choose from, or "auto" to go on while `criterion` improves.
family : str, Family or dict
    "auto" infers each column's family. Else a name such as "poisson", an object from `latentia.families`,
    or a dict from column to either, in which None leaves a column out.
covariance_type : str
    For the block of Gaussian columns: "full", "tied", "diag", "spherical", one of mclust's 14 codes such as
    "EEV", or "auto" to choose among those.
criterion : {"bic", "aic", "icl"}
    What chooses among numbers of components and covariance structures.
init : dict
    Starting values by parameter name, such as `{"rates": [1, 5]}`. The rest are estimated from the rows
    that they suggest.
init_params : {"auto", "kmeans", "k-means++", "random", "random_from_data"}
    One kind of start, or with "auto" several.
fixed : str or collection of str
    The parameters to hold at their starting values. Fixed weights default to equal ones.
prior : "auto", prior, list or dict
    For MAP-EM: weak defaults, conjugate priors from `latentia.families`, or a dict from "weights" or a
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
>>> model = latentia.Mixture(2, random_state=0).fit(X)
"""
