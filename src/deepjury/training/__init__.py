"""The training loop and its inputs. This package has no knowledge of files, workers or clusters."""
