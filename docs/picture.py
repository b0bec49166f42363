"""Draws the README's picture from a real run on test hosts. It needs root, as the tests do."""

import io
import os
import pty
import subprocess
import termios
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.text import Text

from benchmarks.rig import lab, simulator

COLUMNS = 80
# Rich's own frame loads a font from the web.
FRAME = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>.{unique_id}-matrix {{ font-family: monospace; font-size: {char_height}px; }}
{styles}</style><defs>{lines}</defs>{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}
<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""


def shown(user, *arguments):
    """What the command leaves of its results on a terminal."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (50, COLUMNS))
    process, output = user.start(*arguments, stdout=theirs, stderr=subprocess.DEVNULL), b""
    os.close(theirs)
    with suppress(OSError):
        while chunk := os.read(ours, 1 << 16):
            output += chunk
    assert process.wait() == 0
    return output.decode().replace("\r", "")


with lab() as user:
    gpus = simulator(user)
    cards = {"alpha": [160], "beta": [120, 120], "gamma": [200]}
    head, *workers = (user.network.add(name, env=gpus.env(sizes, seed=name)) for name, sizes in cards.items())
    for host in (head, *workers):
        script = 'mount -t tmpfs none /srv && ln -s "$1" /srv/llama.cpp && ln -s "$2" /srv'
        host.run(
            ["sh", "-c", script, "sh", user.variables["llama_dir"], user.variables["llama_model"]], root=True
        )
    model = f"/srv/{Path(user.variables['llama_model']).name}"
    user.inventory(head, workers, llama_dir="/srv/llama.cpp", llama_model=model, llama_ctx_size=1024)
    user.env |= {"TERM": "xterm-256color", "COLUMNS": str(COLUMNS)}
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    for command in ("plan", "up"):
        console.print(f"$ rpcctl {command} inventory.yaml", style="bold", highlight=False)
        text = Text.from_ansi(shown(user, command, "inventory.yaml"))
        commands = text.plain.find("\nOn ")
        console.print(text if commands < 0 else text[:commands] + Text("...\n", "dim"))
    console.save_svg(str(Path(__file__).with_suffix(".svg")), title="", code_format=FRAME, unique_id="rpcctl")
