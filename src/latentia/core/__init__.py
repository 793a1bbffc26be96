"""What every layer shares: protocols, statistics, errors, threads and the model file."""
