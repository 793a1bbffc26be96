"""Models: what turns log densities into weights, and weights into parameters."""
