"""Curves, statistics and the report, from runs' folders. Nothing here imports TensorFlow."""
