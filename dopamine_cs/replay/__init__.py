"""The replay: tile-coded frames and priorities, kept on the training device."""
