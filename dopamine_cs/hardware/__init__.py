"""Devices, their memory, and compiling for them."""
