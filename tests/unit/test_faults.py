import pytest

from cluster.llamacpp.faults import known_faults


def said(number=None, commit=None, protocol=None, env=None, parallel=None):
    return " ".join(what for what, _ in known_faults(number, commit, protocol, env or {}, parallel))


@pytest.mark.parametrize("number", [None, 0, 1, 11000])
def test_the_pinned_build_has_none(number):
    assert not said(number, "f5e6915", [10, 0, 2], {"LLAMA_SET_ROWS": "1"}, 4)


def test_ranges_include_their_ends():
    assert ["#21006" in said(number) for number in (8491, 8492, 8551, 8552)] == [False, True, True, False]


def test_an_old_protocol_gives_only_what_all_its_builds_have():
    assert "CVE-2026-34159" in said(protocol=[2, 0, 0])
    assert "CVE-2024-42479" not in said(protocol=[2, 0, 0])
    assert "CVE" not in said(protocol=[3, 6, 0])


def test_the_leak_needs_its_commit_and_its_settings():
    on = {"LLAMA_SET_ROWS": "1"}
    assert "leak" in said(commit="9008328ab-dirty", env=on, parallel=2)
    assert not said(commit="9008328", env=on, parallel=1)
    assert not said(commit="9008328", env={"LLAMA_SET_ROWS": "0"}, parallel=2)
    assert not said(commit="cbc68be", env=on, parallel=2)
    assert not said(commit="", env=on, parallel=2)
