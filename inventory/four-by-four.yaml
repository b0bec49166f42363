# Four servers with four GPUs each. llama.cpp has room for 15 devices, so one GPU stays out.
all:
  vars:
    llama_dir: /opt/llama.cpp/bin
head:
  hosts:
    a:
      llama_model: /models/big-00001-of-00009.gguf
workers:
  hosts:
    b:
    c:
    d:
      rpc_devices: [0, 1, 2]
