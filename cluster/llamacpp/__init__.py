"""All that rpcctl knows of llama.cpp."""
