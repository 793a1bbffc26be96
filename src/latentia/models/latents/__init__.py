"""Latent structures: what turns the emissions' log densities into each row's weights."""
