import json

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from cluster.errors import BadInput
from cluster.inventory.load import load
from cluster.inventory.schema import schema
from tests.support.controller import Controller
from tests.support.needs import ROOT

INI = (
    "[head]\na llama_model=/m.gguf\n\n[workers]\nb:2222 "
    "rpc_devices=0,1\n\n[all:vars]\nllama_port=81 # the API\n"
)
YAML = (
    "all: {vars: {llama_port: 81}}\nhead:\n  hosts:\n    a: {llama_model: /m.gguf}\nworkers:\n  "
    "hosts:\n    b:2222:\n      rpc_devices: [0, 1]\n"
)
BOMB = "".join(f"    a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 9)}]\n" for n in range(12))


@pytest.fixture
def read(tmp_path):
    def read(text, name="hosts", **files):
        for path, content in {name: text, **files}.items():
            path = tmp_path / path.replace("__", "/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(str(tmp_path / name))

    return read


@pytest.mark.parametrize(
    "text", [INI, YAML, json.dumps(yaml.safe_load(YAML), indent="\t")], ids=["ini", "yaml", "json"]
)
@pytest.mark.parametrize(
    ("encoding", "line_end"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-be", "\r")],
)
def test_files_as_they_are_saved(read, text, encoding, line_end):
    assert read(text.replace("\n", line_end).encode(encoding)).snapshot()["hosts"] == {
        "a": {"llama_model": "/m.gguf", "llama_port": 81},
        "b": {"ansible_port": 2222, "rpc_devices": ["0", "1"]},
    }


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("{{ fast_ip }}", "198.51.100.7"),
        ("{{ indirect }}/{{ inventory_hostname }}", "198.51.100.7/b"),
        ("{{ lookup('env', 'WHERE') }}/bin", "/opt/bin"),
        ("{{ nothing.here | default('x') }}", "x"),
        ("{{ hostvars[groups['head'][0]].llama_model | dirname }}m", "/m"),
        ("{{ 'w' if 'workers' in group_names else broken }}", "w"),
        ("{{ 50000 + 2 * 3 }}", "50006"),
    ],
)
def test_references(read, monkeypatch, expression, value):
    monkeypatch.setenv("WHERE", "/opt")
    variables = {
        "llama_dir": expression,
        "fast_ip": "198.51.100.7",
        "indirect": "{{ fast_ip }}",
        "broken": "{{ nope }}",
    }
    assert read(INI, host_vars__b=json.dumps(variables)).hosts["b"].settings.llama_dir == value


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ('"{{ nope }}"', "'nope' is undefined"),
        ('"{{ [nope] }}"', "'nope' is undefined"),
        ('"{{ llama_dir }}"', "defined by itself"),
        ("\"{{ ''.__class__.__mro__ }}\"", "unsafe"),
        ("\"{{ lookup('pipe', 'true') }}\"", "only lookup"),
        ("\"{{ 'a' * 10**10 }}\"", "too large"),
        ("{{ unquoted }}", "needs quotes"),
        ("!vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  6162", "cannot open Ansible's vault"),
    ],
)
def test_references_that_fail_only_where_they_are_used(read, value, words):
    assert read(INI, host_vars__b=f"other: {value}\nother: 2").workers
    with pytest.raises(BadInput, match=rf"(?s)host_vars/b:1: .*{words}"):
        read(INI, host_vars__b=f"llama_dir: {value}")


def test_unrelated_hosts_and_variables_never_fail_a_run(read):
    text = INI + "llama_git_branch=master\nrpc_port=1\n[storage]\nnas rpc_base_port=lots llama_modle=x\n"
    cluster = read(text, host_vars__nas="{{{", group_vars__all__vault="$ANSIBLE_VAULT;1.1;AES256\n61")
    assert list(cluster.hosts) == ["a", "b"]
    assert [each.fix for each in cluster.warnings] == ["Did you mean rpc_base_port?", ""]


def test_all_slips_in_one_pass(read):
    text = """head:
  hosts:
    a:
      llama_modle: /m.gguf
      llama_port: 1
      llama_port: 2
workers:
  children:
    inner: {children: {workers: }}
  hosts:
    b: {ansible-host: 192.0.2.11, rpc_base_port: 70000}
    c: {ansible_host: a}
    d[3:1]:
"""
    with pytest.raises(BadInput) as raised:
        read(text)
    expected = [
        (4, "Did you mean llama_model?"),
        (6, "already given on line 5"),
        (9, "contain each other"),
        (11, "Did you mean ansible_host?"),
    ]
    expected += [(11, "from 1 to 65535"), (12, "same machine as a"), (13, "runs backwards")]
    for problem, (line, words) in zip(raised.value.problems, expected, strict=True):
        assert f"hosts:{line}: " in problem.what
        assert words in str(problem)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (INI + "[worker:vars]\nx=1", r":9: there is no group worker.\nDid you mean workers"),
        (INI + "[workers:var]", r"Did you mean \[workers:vars\]"),
        (INI + "[workers]\nrpc_threads=2", r"\[workers:vars\]"),
        (INI + "[workers]\nc llama_dir=/a b", "is not KEY=VALUE"),
        (INI + "[workers]\nc x='", "quote is not closed"),
        (INI + "llama_port=82", "already given on line 8"),
        (INI + "[workers]\nn[0:999999999]", "more than 10,000 hosts"),
        (INI + "[workers]\nn[0:999]x[0:999]", "more than 10,000 hosts"),
        ("all:\n  vars:\n" + BOMB, "aliases expand"),
        ("all: &a {children: {x: *a}}", "contains itself"),
        ("all: " + "[" * 100_000, "nested more than|nesting depth"),
        ("#" * (9 << 20), "larger than 8 MiB"),
        ("plugin: amazon.aws.aws_ec2", r"--list \| rpcctl up -"),
        (b"head:\n  \xff", ":2: this is not UTF-8"),
    ],
    ids=range(14),
)
def test_slips_and_limits(read, text, words):
    with pytest.raises(BadInput, match=words):
        read(text)


@given(
    st.sampled_from([INI, YAML]),
    st.integers(0, 120),
    st.integers(0, 5),
    st.text("[]{}:=,'\"&*!-#\n\t a1", max_size=4),
)
def test_damage_gives_a_cluster_or_a_message(tmp_path_factory, text, at, length, junk):
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_text(text[:at] + junk + text[at + length :])
    try:
        outcome = load(str(path)).head.name
    except BadInput as error:
        outcome = error.problems[0].what
    assert isinstance(outcome, str)


def test_the_command_shows_origins_and_no_secret(tmp_path):
    user = Controller(tmp_path, {})
    (tmp_path / "hosts").write_text(
        INI + "ansible_ssh_pass=hunter2\ndb_password=hunter2\nllama_args=--api-key hunter2\n"
    )
    shown, document = user.run("inventory", "hosts").out, user.run("inventory", "hosts", "--json")
    assert ["rpc_devices", "0", "1", "hosts:5"] in [line.split() for line in shown.splitlines()]
    assert (document.json["head"], document.json["workers"], document.json["hosts"]["b"]["ansible_port"]) == (
        "a",
        ["b"],
        2222,
    )
    assert "hunter2" not in shown + document.out


def test_the_schema_accepts_the_examples_and_catches_a_wrong_type():
    validator = jsonschema.Draft7Validator(schema())
    validator.check_schema(schema())
    for path in ROOT.glob("inventory/*.yaml"):
        validator.validate(yaml.safe_load(path.read_text()))
    assert validator.is_valid({"all": {"vars": {"llama_port": "{{ port }}", "other": []}}})
    assert not validator.is_valid({"all": {"children": {"head": {"hosts": {"a": {"llama_port": 70000}}}}}})


@pytest.mark.parametrize(
    ("variables", "name", "value"),
    [
        ("llama_args: \"{{ ['-a', '-a'] | unique }}\"", "llama_args", ("-a",)),
        (
            "llama_args: ['-ot blk\\.1=CPU', '--json {\"a\": 1}']",
            "llama_args",
            ("-ot", "blk\\.1=CPU", "--json", '{"a": 1}'),
        ),
        ('rpc_devices: "{{ range(2) }}"', "rpc_devices", ("0", "1")),
        ('ansible_user: "{{ nobody | default(omit) }}"', "ansible_user", None),
    ],
)
def test_idioms(read, variables, name, value):
    assert getattr(read(INI, host_vars__a=variables).settings, name) == value


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ("sealed: !vault x\nansible_user: \"{{ sealed | default('root') }}\"", "vault"),
        ("{ansible_user:ops}", "runs into its value"),
        ("ansible_host: 192.0.2.1:2222", "without a port"),
    ],
)
def test_what_must_not_pass_in_silence(read, variables, words):
    with pytest.raises(BadInput, match=words):
        read(INI, host_vars__a=variables)


def test_a_slip_in_an_unrelated_group(read):
    assert read(YAML + "web: {description: x, hosts: {w: , w: }}").workers
