"""Faulty and odd builds, made from a real one."""

import shlex
import shutil


def with_commit(binaries, folder, commit):
    """A copy whose libraries name another commit, of seven letters."""
    shutil.copytree(binaries, folder, symlinks=True)
    for library in folder.glob("lib*"):
        if not library.is_symlink() and b"f5e6915" in (content := library.read_bytes()):
            library.write_bytes(content.replace(b"f5e6915", commit.encode()))
    return folder


def wrapped(binaries, folder, **scripts):
    """Programs that run a piece of shell before the real one, which is `$real`. Keys: head, worker."""
    folder.mkdir(parents=True, exist_ok=True)
    for role, name in (("head", "llama-server"), ("worker", "ggml-rpc-server")):
        if role in scripts:
            real = shlex.quote(str(binaries / name))
            (folder / name).write_text(f'#!/bin/sh\nreal={real}\n{scripts[role]}\nexec "$real" "$@"\n')
            (folder / name).chmod(0o755)
        else:
            (folder / name).symlink_to(binaries / name)
    return folder


def when_serving(script):
    """For `wrapped`: only in the run that serves, and not when rpcctl asks the program about itself."""
    return f'case " $* " in *" -p "*|*" --port "*) {script};; esac'
