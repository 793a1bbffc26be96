"""The arguments that the plots share, in numpydoc."""

ARGUMENTS = """
model : Mixture, GaussianMixture, BayesianGaussianMixture or HMM
    A fitted model.
X : array, frame or path of shape (n_rows, n_columns)
    The rows to show, with the model's columns. Large tables are thinned to about 20,000 rows.
column : str or int
    By name, or by number in the fitted table. By default, the one that parts the components best.
sample_weight : array of shape (n_rows,) or str
    How many times each row counts in the histogram, or the name of a column that says so.
ax : matplotlib.axes.Axes
    Where to draw. By default, on a new pyplot figure.
"""

SETUP = """
>>> import numpy as np
>>> import latentia
>>> X = np.random.default_rng(0).normal([[0, 0]] * 50 + [[6, 3]] * 50)
"""
