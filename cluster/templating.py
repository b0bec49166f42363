"""Renders Jinja templates. In a command's template, every value stays one argument."""

import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from cluster.errors import BadInput
from cluster.folders import find_file
from cluster.inventory.yaml_file import read_text


def _as_arguments(value: Any) -> str:
    return shlex.join(map(str, value)) if isinstance(value, list | tuple) else shlex.quote(str(value))


@cache
def _compile(text: str, is_command: bool) -> jinja2.Template:
    environment = SandboxedEnvironment(
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        finalize=_as_arguments if is_command else None,
    )
    environment.filters["quote"] = _as_arguments
    return environment.from_string(text)


@dataclass(frozen=True)
class Template:
    name: str
    text: str

    @classmethod
    def find(cls, name: str, beside: Path | None) -> Self:
        path = find_file("templates", name, beside)
        return cls(str(path), read_text(path))

    def _render(self, is_command: bool, variables: dict[str, Any]) -> Any:
        try:
            text = _compile(self.text, is_command).render(variables)
            return shlex.split(text) if is_command else text
        except (jinja2.TemplateError, ArithmeticError, LookupError, TypeError, ValueError) as error:
            line = f":{error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
            raise BadInput(f"{self.name}{line}: {error}", "Correct the template.") from None

    def render(self, variables: dict[str, Any]) -> str:
        return str(self._render(False, variables))

    def command(self, variables: dict[str, Any]) -> list[str]:
        return list(self._render(True, variables))
