"""The imputation model: a mixture of latent Gaussians, which links tie to each column's own values."""
