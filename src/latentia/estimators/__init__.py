"""The public classes. scikit-learn's conventions stop here."""
