"""The EM loop, and what wraps it: acceleration, stopping and the search over starts."""
