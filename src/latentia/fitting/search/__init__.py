"""The search for one model's best optimum."""
