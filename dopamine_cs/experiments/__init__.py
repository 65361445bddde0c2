"""Experiments that need a network: calibration, analyses of the ratio, and video."""
