import re

import pytest

from tests.support.controller import Controller


@pytest.fixture
def user(tmp_path):
    return Controller(tmp_path, {})


@pytest.mark.parametrize(
    "arguments",
    [["up", "nothing.yaml"], ["up"], ["status", "--nonsense"], ["down", "nothing"], ["up", "x", "-e", "y"]],
)
def test_bad_usage_is_exit_2_and_still_json(user, arguments):
    result = user.run(*arguments, "--json", code=2)
    assert result.json["exit_code"] == 2
    assert result.json["problems"][0]["what"] in result.err


def test_help_has_examples(user):
    assert "rpcctl up inventory.yaml" in user.run("up", "--help").out
    assert re.search(r"Run a cluster:\n  up .*\n  status .*\n  down .*\n\nPrepare:", user.run().out)


def test_shell_completion(user):
    user.env |= {"_RPCCTL_COMPLETE": "complete_bash", "COMP_WORDS": "rpcctl sta", "COMP_CWORD": "1"}
    assert user.run().out.split() == ["status"]
