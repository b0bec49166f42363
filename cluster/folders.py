"""Where the controller keeps things, and where rpcctl's own files are."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """Builds and converted models: all of it can be made again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rpcctl"


def state_folder() -> Path:
    """What the controller remembers."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "rpcctl"


def shipped(kind: str) -> Path:
    """rpcctl's `playbooks`, `templates` or `inventory` folder, in a wheel or in a checkout."""
    package = Path(__file__).parent
    return package / "shipped" / kind if (package / "shipped").is_dir() else package.parent / kind


def find_file(kind: str, name: str, beside: Path | None) -> Path:
    """A playbook or template: the user's own from `rpcctl/` beside the inventory, else the shipped one."""
    if beside and (own := beside / "rpcctl" / kind / name).is_file():
        return own
    return shipped(kind) / name
