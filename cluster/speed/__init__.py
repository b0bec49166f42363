"""Measures a cluster's speed, and looks for a faster placement."""
