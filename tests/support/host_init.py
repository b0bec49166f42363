"""A script that is PID 1 of a test host: it builds the host's view of the files, then reaps orphans.

Shared folders are ID-mapped mounts, in which root and the login swap places. What the tests make as
root belongs to the login in there, whatever its mode, and nothing changes on the real machine.
"""

import ctypes
import json
import os
import signal
import stat
import sys

CLONE_NEWUSER = 0x10000000
MS_BIND = 0x1000
OPEN_TREE, MOVE_MOUNT, MOUNT_SETATTR = 428, 429, 442  # Older C libraries have no wrappers.
AT_FDCWD, AT_EMPTY_PATH, OPEN_TREE_CLONE, MOVE_MOUNT_F_EMPTY_PATH = -100, 0x1000, 1, 4
MOUNT_ATTR_RDONLY, MOUNT_ATTR_NOSUID, MOUNT_ATTR_IDMAP = 1, 2, 0x100000

libc = ctypes.CDLL(None, use_errno=True)


def call(what: str, function, *arguments) -> int:
    result = function(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
    if result < 0:
        sys.exit(f"{what}: {os.strerror(ctypes.get_errno())}")
    return result


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    names = map(os.fsencode, (source, target, kind))
    call(f"mount {target}", libc.mount, *names, flags, os.fsencode(options))


def swap_with_root(uid: int) -> int:
    """A descriptor of a user namespace that exchanges root and `uid`."""
    child = os.fork()
    if child == 0:
        call("user namespace", libc.unshare, CLONE_NEWUSER)
        os.kill(os.getpid(), signal.SIGSTOP)
        os._exit(0)
    if not os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]):
        sys.exit(1)
    for name in ("uid_map", "gid_map"):
        with open(f"/proc/{child}/{name}", "w") as file:
            file.write(f"0 {uid} 1\n{uid} 0 1\n1 1 {uid - 1}\n")
    descriptor = os.open(f"/proc/{child}/ns/user", os.O_RDONLY)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    return descriptor


def clone_tree(path: str, writable: bool, users: int) -> int:
    tree = call(path, libc.syscall, OPEN_TREE, AT_FDCWD, os.fsencode(path), OPEN_TREE_CLONE | os.O_CLOEXEC)
    flags = MOUNT_ATTR_IDMAP | MOUNT_ATTR_NOSUID | (0 if writable else MOUNT_ATTR_RDONLY)
    attributes = (ctypes.c_uint64 * 4)(flags, 0, 0, users)
    call(f"ID-mapped mount of {path}", libc.syscall, MOUNT_SETATTR, tree, b"", AT_EMPTY_PATH, attributes, 32)
    return tree


def attach_tree(tree: int, path: str, uid: int) -> None:
    """Mount it at `path`, first covering any parent that the login could not pass with an empty folder."""
    parent = "/"
    for name in path.split("/")[1:]:
        found = os.stat(parent)
        if found.st_uid != uid and not found.st_mode & stat.S_IXOTH:
            mount("tmpfs", parent, "tmpfs", options="mode=755")
        parent = os.path.join(parent, name)
        if not os.path.exists(parent):
            is_folder = parent != path or stat.S_ISDIR(os.fstat(tree).st_mode)
            (os.mkdir if is_folder else os.mknod)(parent)
    call(path, libc.syscall, MOVE_MOUNT, tree, b"", AT_FDCWD, os.fsencode(path), MOVE_MOUNT_F_EMPTY_PATH)


def hide_python() -> None:
    for number, folder in enumerate({os.path.realpath(f) for f in ("/bin", "/usr/bin", "/usr/local/bin")}):
        whiteouts = f"/run/no-python-{number}"
        os.mkdir(whiteouts)
        for name in os.listdir(folder):
            if name.startswith("python"):
                os.mknod(f"{whiteouts}/{name}", stat.S_IFCHR, 0)
        mount("overlay", folder, "overlay", options=f"lowerdir={whiteouts}:{folder}")


def main(uid: int, hostname: str, shares: dict[str, bool], files: dict[str, str], python: bool) -> None:
    outer_pid = os.readlink("/proc/self")
    os.umask(0o022)
    os.chdir("/")
    call("hostname", libc.sethostname, hostname.encode(), len(hostname.encode()))
    mount("proc", "/proc", "proc")
    mount("sysfs", "/sys", "sysfs")
    users = swap_with_root(uid)
    # Cloned before anything covers them, and attached parents first.
    trees = {path: clone_tree(path, writable, users) for path, writable in sorted(shares.items())}
    for folder, mode in (("/run", 755), ("/tmp", 1777), ("/dev/shm", 1777)):
        mount("tmpfs", folder, "tmpfs", options=f"mode={mode}")
    for path, tree in trees.items():
        attach_tree(tree, path, uid)
    os.mkdir("/run/sshd")
    for number, (path, text) in enumerate(files.items()):
        with open(f"/run/file-{number}", "w") as file:
            file.write(text)
        mount(file.name, path, flags=MS_BIND)
    if not python:
        hide_python()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Outlives the exec, and has the kernel reap for us.
    print(outer_pid, flush=True)
    os.execve("/bin/cat", ["cat"], {})  # It ends with stdin, and the kernel then kills the rest.


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
