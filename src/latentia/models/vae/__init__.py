"""The variational autoencoder's networks and their training."""
