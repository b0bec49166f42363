# A laptop with no GPU as the head, a desktop with one, and more small devices than llama.cpp can use.
all:
  vars:
    llama_dir: ~/llama.cpp/build/bin
    rpc_placement: fewest
head:
  hosts:
    laptop:
      llama_model: ~/models/27b-q4.gguf
      llama_ctx_size: 4096
workers:
  hosts:
    desktop:
    device[01:24]:
      rpc_memory: 80%
