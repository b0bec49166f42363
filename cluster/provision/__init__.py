"""What the controller fetches and makes for a cluster: llama.cpp builds and models."""
