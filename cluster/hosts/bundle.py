"""The code that is sent to hosts."""

import base64
import hashlib
import json
import zlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

PACKAGE = Path(__file__).parent.parent
# Knowledge of llama.cpp that the agent shares with the controller, and so keeps to the agent's rules.
SHARED_MODULES = ("binaries", "gguf", "handshake", "output")

# The only text that a login shell ever sees. It means the same to sh, csh and fish.
BOOTSTRAP = "import sys;exec(sys.stdin.buffer.readline())"
TOO_OLD = "rpcctl needs Python 3.8"


def sources() -> dict[str, str]:
    modules = {f"cluster.agent.{path.stem}": path for path in (PACKAGE / "agent").glob("[a-z]*.py")}
    modules |= {f"cluster.llamacpp.{name}": PACKAGE / "llamacpp" / f"{name}.py" for name in SHARED_MODULES}
    packages = dict.fromkeys(("cluster", "cluster.agent", "cluster.llamacpp"), "")
    return packages | {name: path.read_text(encoding="utf-8") for name, path in sorted(modules.items())}


@cache
def first_line() -> bytes:
    """What BOOTSTRAP executes: it unpacks the agent in memory and starts it."""
    packed = base64.b64encode(zlib.compress(json.dumps(sources()).encode())).decode()
    statements = (
        f"sys.version_info>=(3,8) or sys.exit('{TOO_OLD}, and this is '+sys.version.split()[0])",
        "import binascii,json,zlib",
        f"sources=json.loads(zlib.decompress(binascii.a2b_base64('{packed}')))",
        "exec(sources['cluster.agent.loader'])",
        "boot(sources)",
    )
    return ";".join(statements).encode() + b"\n"


@cache
def pynvml() -> tuple[str, str]:
    """The digest and the source of NVIDIA's one-file binding."""
    spec = find_spec("pynvml")
    assert spec is not None, "nvidia-ml-py is a dependency"
    source = Path(str(spec.origin)).read_text(encoding="utf-8")
    return hashlib.sha256(source.encode()).hexdigest()[:12], source
