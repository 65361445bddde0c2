"""Atari emulators and finite MDPs, stepped in batches."""
