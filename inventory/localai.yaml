# LocalAI is the head, on a machine that rpcctl does not log in to. rpcctl runs only the workers:
#   rpcctl up inventory/localai.yaml && rpcctl export --for localai
all:
  vars:
    llama_dir: ~/llama.cpp/build/bin
    rpcctl_workers_only: true
head:
  hosts:
    localai:
      ansible_connection: none
      rpc_memory: [12GiB]  # its GPUs
      llama_model: controller:~/models/11gb.gguf  # a copy, for the layers' sizes
      llama_ctx_size: 8192
workers:
  hosts:
    left:
    right:
