# A head and two workers over SSH, each with its own build of the same llama.cpp commit.
all:
  vars:
    ansible_user: ops
    llama_dir: ~/llama.cpp/build/bin
head:
  hosts:
    alpha.example:
      llama_model: /models/qwen3-32b-q4_k_m.gguf
      llama_ctx_size: 8192
workers:
  hosts:
    beta.example:
    gamma.example:
      rpc_devices: [1]
