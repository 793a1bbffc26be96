"""Partitions of the rows, from which runs start."""
