"""Task scheduling on threads, processes and clusters, with checkpoints and a time budget."""
