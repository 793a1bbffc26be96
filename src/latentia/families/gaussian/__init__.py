"""The Gaussian family and its relatives: covariance structures, floors, priors and missing cells."""
