# The steps of `rpcctl down`, in order. See docs/playbooks.md.
- stop_head
- stop_workers
