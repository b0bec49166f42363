# The steps of `rpcctl up`, in order. To add your own, copy this file to rpcctl/playbooks/ beside
# the inventory, or name a copy with --playbook. See docs/playbooks.md.

# These leave a running cluster alone.
- provide              # install llama_version, bring the model to the head
- gather_facts         # builds, devices, addresses and processes, from all hosts at once
- plan                 # every check and refusal
- add_workers          # start the missing workers, and reach them from the head's host

# These do nothing where nothing has changed.
- stop_head
- clean_dropped_hosts
- replace_workers
- start_head
- prove                # every device holds its layers, and tokens come out
