"""A small history of stand-in sources, whose builds run the real binaries."""

import pytest

from cluster.report.bisect import anonymous
from tests.support.builds import commit, stand_in_source, when_serving
from tests.support.lab import head_on

BROKEN = {"cmake": 'message(FATAL_ERROR "no")'}
DEAD = {"head": when_serving("exit 1")}
# It starts and generates, and its answers are nonsense.
WRONG = {
    "head": when_serving(
        'exec "$real" "$@" --override-kv llama.attention.layer_norm_rms_epsilon=float:1000000'
    )
}
JUDGE = "{rpcctl} ask 'What is the capital of France?' | grep -q Paris"


@pytest.fixture
def history(lab, binaries):
    lab.env["XDG_CACHE_HOME"] = str(lab.home / "cache")

    def make(*versions):
        return [
            commit(stand_in_source(lab.home / "llama.cpp", binaries, **each), f"Change {at}")
            for at, each in enumerate(versions)
        ]

    return make


def test_the_planted_commit_is_found_past_broken_ones_and_an_interruption(lab, history):
    commits = history({}, DEAD, BROKEN, BROKEN, {}, WRONG, WRONG)
    head, worker = lab.hosts(["alpha", "beta"])
    lab.inventory(head, [worker], llama_args="--n-predict 12 --temp 0")
    lab.up()
    before = head_on(head).argv
    arguments = ["bisect", lab.path, "--repo", "llama.cpp", "--good", commits[0], "--bad", "main"]
    arguments += ["--run", JUDGE.format(rpcctl=" ".join(lab.command)), "--json"]
    with lab.start(*arguments) as first:
        assert any(line.endswith(": good\n") for line in first.stderr)
        first.kill()

    result = lab.run(*arguments)
    assert "Resuming after 2 steps" in result.err
    assert result.json["first_bad"] == commits[5]
    assert "skip" in [step["verdict"] for step in result.json["steps"]]
    assert "Change 5" in result.json["report"]
    assert not [word for word in ("alpha", "beta", worker.address, str(lab.home)) if word in result.out]
    assert head_on(head).argv == before
    assert not list(worker.home.glob(".local/share/rpcctl/items/*"))
    assert "no earlier proven" in lab.run("rollback", code=1).err


def test_two_people_verify_rollback_and_bisect(lab, history):
    good, bad = history({}, WRONG)
    hosts = lab.hosts(["desk", "green", "red"])
    extra = lab.example("two-people.yaml", hosts, llama_dir=None, llama_backend="cpu")
    source = f"llama_version={lab.home}/llama.cpp@"
    lab.up(*extra, "-e", source + good, "-e", "rpcctl_verify=false")
    assert "The previous cluster is serving" in lab.up(*extra, "-e", source + bad, code=1).err
    assert "Paris" in lab.answer()

    report = lab.run("bisect", "--good", good, "--bad", bad).out
    assert f"## First bad commit\n\n- {bad}" in report
    assert "--good must be an earlier" in lab.run("bisect", "--good", bad, "--bad", good, code=2).err


def test_a_report_keeps_nothing_private():
    text = (
        "Attic.corp.example at 10.0.0.2:50052 and fd77::2 read /home/jo/my models/m.gguf at 12:30:05, "
        "3/4 of it"
    )
    assert (
        anonymous(text, ["attic", "a"])
        == "PRIVATE at ADDRESS:50052 and ADDRESS read .../m.gguf at 12:30:05, 3/4 of it"
    )
