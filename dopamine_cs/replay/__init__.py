"""The replay: observations and priorities, kept on the training device."""
