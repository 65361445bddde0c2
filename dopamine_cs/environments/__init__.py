"""Tasks, stepped in batches: Atari games, Gymnasium's environments and finite MDPs."""
