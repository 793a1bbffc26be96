"""A fit from end to end: survey and screen the rows, search, repair, and choose among models."""
