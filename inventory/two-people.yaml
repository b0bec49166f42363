# Two people share one cluster, so an upgrade has to show that their conversations stay apart.
all:
  vars:
    llama_version: b11000
    rpcctl_verify: true
head:
  hosts:
    desk:
      llama_model: /srv/AI Models/123b-00001-of-00002.gguf
      llama_ctx_size: 50000
      llama_parallel: 2
workers:
  hosts:
    green:
    red:
      llama_backend: vulkan
