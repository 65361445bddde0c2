"""One run: its runner, its folder and its logs."""
