"""The trainer, and the loop that feeds it blocks. Knows nothing of Dopamine, flags or files."""
