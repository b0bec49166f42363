"""The first code to run on a host: imports the agent from memory, so that looking needs no disk."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# Module name -> source, kept so that the supervisor's copy can be written from it.
SOURCES: dict[str, str] = {}


class MemoryImporter:
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.sources:
            return None
        is_package = any(other.startswith(name + ".") for other in self.sources)
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        code = compile(self.sources[module.__name__], module.__name__, "exec", dont_inherit=True)
        exec(code, module.__dict__)


def boot(sources: dict[str, str]) -> None:
    sys.meta_path.insert(0, MemoryImporter(sources))
    from cluster.agent import loader, serve

    loader.SOURCES.update(sources)
    serve.serve()
