"""Finds the commit of llama.cpp that broke a cluster."""
