"""An Atari agent that learns from off-policy data by correcting covariate shift."""

import os

__version__ = "0.1.0"

# TensorFlow reads these once, when it is imported. It leaves oneDNN off on some processors,
# where an update then takes twice as long.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # So that runs can share a GPU.
