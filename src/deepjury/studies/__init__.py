"""Comparisons of designs, the papers' experiments, and their reports."""
