"""Where the arithmetic runs. A back end takes arrays, and knows no prior, structure or stopping rule."""
