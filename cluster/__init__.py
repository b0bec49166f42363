"""rpcctl turns a few machines into one llama.cpp server."""

__version__ = "0.1.0"
