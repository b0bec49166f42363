"""How `--help` is laid out."""

from typing import Any

from typer.core import TyperCommand, TyperGroup


class Commands(TyperGroup):
    """Typer groups commands only through Rich, which would double the time of `--help`."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        width = max(map(len, self.commands))
        for name, command in self.commands.items():
            assert isinstance(command, Command)
            summary = str(command.help).partition("\n")[0]
            sections.setdefault(str(command.rich_help_panel), []).append((name.ljust(width), summary))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


class Command(TyperCommand):
    """Arguments are shown just as their metavars spell them. Typer adds brackets and Python's types."""

    def _arguments(self) -> list[Any]:
        return [each for each in self.params if each.param_type_name == "argument"]

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(each.metavar for each in self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments = [(each.metavar.strip("[]"), each.help) for each in self._arguments()]
        options = [
            each.get_help_record(ctx) for each in self.get_params(ctx) if each not in self._arguments()
        ]
        for title, rows in (("Arguments", arguments), ("Options", list(filter(None, options)))):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)
