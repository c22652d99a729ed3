"""Scores, feature importance and statistical tests on labelled rows."""
