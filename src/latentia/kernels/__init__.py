"""Inner-loop arithmetic. A kernel takes arrays and knows no prior, structure or stopping rule."""
