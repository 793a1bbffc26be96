"""Fitting the imputation model: links, exact relations, products, size, and draws of its parameters."""
