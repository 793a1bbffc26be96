"""Where the rows live, which decides where the work runs."""
