"""A policy's value from a data set that another policy gathered. docs/estimating.md has the formulas."""
