"""How a cluster's state is shown."""

import os

from rich.console import Console
from rich.text import Text

from cluster.live.status import DeviceStatus, Status, worst
from cluster.report.terminal import Terminal, plain, print_json, print_problems, state_text, table


def layer_range(first: int | None, layers: int | None, output: bool | None) -> str:
    if first is None or layers is None:
        return "?"
    blocks = f"{layers} ({first}-{first + layers - 1})" if layers > 1 else f"1 ({first})" if layers else ""
    return " + ".join(filter(None, [blocks, "output" if output else ""]))


def _row(device: DeviceStatus) -> list[Text]:
    layers = layer_range(device["first_layer"], device["layers"], device["output"])
    return [
        *map(plain, (device["host"], device["device"], device["endpoint"] or "local", layers)),
        state_text(device["state"]),
    ]


def show_status(console: Console, status: Status) -> None:
    head = status["head"]
    headline = Text.assemble(
        plain(f"Cluster {status['cluster']} is "), state_text(status["state"]), style="bold"
    )
    if status["model"]:
        headline.append(
            plain(f": {os.path.basename(status['model'])}, context {status['context']}", "not bold")
        )
    console.print(headline)
    if head["url"] or status["workers"]:
        rows = table("host", "device", "endpoint", "layers", "state")
        for device in status["workers"] + head["devices"]:
            rows.add_row(*_row(device))
        state = state_text(head["state"]) + (", busy" if head["busy"] and head["state"] == "healthy" else "")
        rows.add_row(plain(head["host"]), "head", plain(head["url"] or "?"), "", state)
        console.print(rows)
    print_problems(console, status["problems"])


def report_status(terminal: Terminal, statuses: list[Status], as_json: bool) -> None:
    if as_json and len(statuses) == 1:
        print_json(dict(statuses[0]))
    elif as_json:
        print_json({"state": worst(statuses), "head": None, "workers": [], "clusters": statuses})
    elif not statuses:
        terminal.out.print(
            "No cluster is up from here. To see one that was started elsewhere, name its inventory."
        )
    else:
        for status in statuses:
            show_status(terminal.out, status)
            if status is not statuses[-1]:
                terminal.out.print()
