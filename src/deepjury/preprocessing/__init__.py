"""Input parsing, and the preprocessors that compute feature views."""
