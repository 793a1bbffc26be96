"""Families that are built around another."""
