"""Networks, value and ratio models, and the update. Takes batches; knows nothing of the replay."""
