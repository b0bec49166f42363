"""The built-in steps. `cluster.playbook.book` lists them, with what must come before each."""
