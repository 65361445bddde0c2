"""What needs a network: a saved agent, calibration, the studies of the ratio, and video."""
