# A head and two CPU workers on this machine. It runs as it is:
#   rpcctl up inventory/localhost.yaml
all:
  vars:
    ansible_connection: local
    llama_version: pinned
    rpc_devices: none
head:
  hosts:
    localhost:
      llama_model: hf:HuggingFaceTB/SmolLM2-135M-Instruct
      llama_ctx_size: 2048
workers:
  hosts:
    localhost:
      rpc_cpu_workers: 2
