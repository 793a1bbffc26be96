"""A mixture's pass on a torch device."""
