"""From an input to the rows and columns that are fit to be modelled."""
