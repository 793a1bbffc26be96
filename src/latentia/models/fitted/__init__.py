"""A fitted model: all that is needed to apply a fit to rows, to describe it and to go on from it."""
