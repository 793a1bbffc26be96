"""Families whose parameters depend on a row's predictors."""
