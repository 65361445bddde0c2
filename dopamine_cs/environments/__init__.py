"""Tasks, stepped in batches: Atari games and finite MDPs."""
