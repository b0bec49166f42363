"""The runner and its steps."""
