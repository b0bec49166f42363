"""One module a command. Each imports its machinery late, so that `--help` is quick."""
