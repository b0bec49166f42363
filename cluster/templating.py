"""Renders Jinja templates. In a command's template, every value stays one argument."""

import json
import re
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


def _as_powershell(value: Any) -> str:
    """Always quoted, as a bare comma makes an array. Typographic quotes end a string too."""
    if isinstance(value, list | tuple):
        return ", ".join(map(_as_powershell, value))
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", str(value)) + "'"


def _as_yaml(value: Any) -> str:
    """Always a string. JSON's own escapes would give surrogate pairs, which YAML does not join."""
    text = json.dumps(str(value), ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)


def _as_comment(value: Any) -> str:
    return "\n".join(f"# {line}".rstrip() for line in str(value).splitlines())


@cache
def _compile(text: str, is_command: bool) -> jinja2.Template:
    environment = SandboxedEnvironment(
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        finalize=_as_arguments if is_command else None,
    )
    environment.filters["quote"] = _as_arguments
    environment.filters.update(powershell=_as_powershell, yaml=_as_yaml, comment=_as_comment)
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
