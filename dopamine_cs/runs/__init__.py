"""Everything in a run's folder: configuration, checkpoints and metrics."""
