"""A bisection as a report that can be pasted into a public bug tracker."""

import re

from cluster import __version__
from cluster.bisect.search import Finding
from cluster.report.terminal import Terminal, plain, print_json

_URL = re.compile(r"\b\w+://\S+")
_IPV4 = re.compile(r"\b\d{1,3}(\.\d{1,3}){3}\b")
_IPV6 = re.compile(r"\b[0-9a-f]{1,4}(:[0-9a-f]{0,4}){2,7}\b", re.IGNORECASE)
# Up to the last separator on the line, since folders may have spaces.
_FOLDERS = re.compile(r"(?<!\w)(?:[~/]|[A-Z]:\\)\S[^\n'\",]*[/\\]")


def anonymous(text: str, private: list[str]) -> str:
    text = _FOLDERS.sub(".../", _IPV4.sub("ADDRESS", _URL.sub("URL", text)))
    text = _IPV6.sub(lambda found: found[0] if re.fullmatch(r"\d\d:\d\d:\d\d", found[0]) else "ADDRESS", text)
    # A name of a letter or two tells nothing, and would be found in ordinary words.
    for word in sorted({word for word in private if len(word) > 2}, key=len, reverse=True):
        text = re.sub(rf"(?i)(?<![a-z0-9]){re.escape(word)}(\.[a-z0-9-]+)*(?![a-z0-9])", "PRIVATE", text)
    return text


def _markdown(finding: Finding) -> str:
    notes, culprits = finding.notes, finding.culprits
    lines = ["## First bad commit" if len(culprits) == 1 else "## The first bad commit is one of these", ""]
    lines += [f"- {each.commit} (b{each.number}) {each.subject}" for each in culprits]
    test = "a command of the reporter's" if notes["question"][3] else "`rpcctl verify`"
    lines += [
        "",
        "## Set-up",
        "",
        *(f"- {anonymous(line, finding.private)}" for line in notes["setup"]),
        f"- Judged by {test}, with rpcctl {__version__}",
    ]
    lines += ["", "## Steps", "", "| commit | verdict | why |", "|---|---|---|"]
    for step in notes["steps"]:
        why = anonymous(step["why"].partition("\n")[0], finding.private).replace("|", "/")
        lines.append(f"| {step['commit'][:9]} | {step['verdict']} | {why} |")
    last_bad = next(step for step in reversed(notes["steps"]) if step["verdict"] == "bad")
    evidence = anonymous(last_bad["why"], finding.private).splitlines()
    return "\n".join(
        [*lines, "", f"## Evidence at {last_bad['commit'][:9]}", "", *(f"    {line}" for line in evidence)]
    )


def report_finding(terminal: Terminal, finding: Finding, as_json: bool) -> None:
    if not as_json:
        terminal.out.print(plain(_markdown(finding)), soft_wrap=True)
        return
    steps = [step | {"why": anonymous(step["why"], finding.private)} for step in finding.notes["steps"]]
    first_bad = finding.culprits[0].commit if len(finding.culprits) == 1 else None
    print_json(
        {"first_bad": first_bad, "candidates": finding.culprits, "steps": steps, "report": _markdown(finding)}
    )
