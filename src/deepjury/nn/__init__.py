"""Networks whose weights are stacked on a leading member axis."""
