"""The variable reference, made from the definitions that validation uses. `make docs` writes it."""

from cluster.inventory.settings import VARIABLES, Settings

SECTIONS = {
    "cluster": ("The whole cluster", "Set these once, in any group or host of the cluster."),
    "head": ("The head", "Only the head's values count."),
    "host": ("Each host", "Hosts may differ."),
    "connection": ("Connections", "These are Ansible's own."),
}


def _default(name: str) -> str:
    value = getattr(Settings(), name)
    shown = (
        f"`{str(value).lower() if isinstance(value, bool) else value}`" if value or value is False else "none"
    )
    return VARIABLES[name].default_text or shown


def markdown() -> str:
    lines = ["# Variables", "", "<!-- Made by `make docs` from cluster/inventory/settings.py. -->"]
    for scope, (title, note) in SECTIONS.items():
        lines += [
            "",
            f"## {title}",
            "",
            note,
            "",
            "| variable | meaning | value | default |",
            "|---|---|---|---|",
        ]
        for name, variable in VARIABLES.items():
            if variable.scope == scope:
                names = ", ".join(f"`{each}`" for each in (name, *variable.aliases))
                lines.append(
                    f"| {names} | {variable.meaning} | {variable.kind.expected} | {_default(name)} |"
                )
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(markdown(), end="")
