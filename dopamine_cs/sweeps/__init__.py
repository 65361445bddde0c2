"""Grids of runs, and the launchers that work through them."""
