"""Member groups, their combination, and the out-of-fold error estimate."""
