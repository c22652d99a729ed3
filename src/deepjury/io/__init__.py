"""File readers, built-in data sets and atomic writes. This package has no knowledge of models."""
