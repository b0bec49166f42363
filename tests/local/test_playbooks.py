"""Users' own steps and templates."""

from tests.support.needs import ROOT


def test_own_steps_run_among_the_built_in_ones(local):
    local.inventory(1)
    (local.home / "note.j2").write_text("{{ inventory_hostname }} has {{ deployment.blocks }} blocks\n")
    (local.home / "data").write_bytes(b"\0\xff")
    (local.home / "mine.yaml").write_text("""
- copy: {src: data, dest: "~/made/it's $(data)", mode: 640}
- playbook: up
- {name: Leave a note, hosts: head, template: {src: note.j2, dest: made/note}}
- command: touch "made/{{ llama_port }} ; $(reboot)"
- {hosts: "workers:!head", command: ["false"]}
""")
    assert "Leave a note: here" in local.up("--playbook", "mine.yaml").err
    made = local.home / "made"
    assert sorted(path.name for path in made.iterdir()) == [
        f"{local.port} ; $(reboot)",
        "it's $(data)",
        "note",
    ]
    assert (made / "note").read_text() == "here has 30 blocks\n"
    assert (made / "it's $(data)").read_bytes() == b"\0\xff"
    assert (made / "it's $(data)").stat().st_mode & 0o777 == 0o640


def test_files_beside_the_inventory_override_the_shipped_ones(local):
    local.inventory(1)
    for folder in ("rpcctl/templates", "rpcctl/playbooks", "playbooks"):
        (local.home / folder).mkdir(parents=True)
    (local.home / "playbooks/up.yaml").write_text("- hosts: all\n  tasks: []\n")
    (local.home / "rpcctl/templates/head.j2").write_text(
        (ROOT / "templates/head.j2").read_text() + "--alias mine\n"
    )
    (local.home / "rpcctl/playbooks/down.yaml").write_text(
        "- command: sh -c 'echo no; exit 4'\n- playbook: down\n"
    )
    local.up()
    assert local.ask()["model"] == "mine"

    assert "exited with status 4" in local.run("down", code=1).err
    assert local.pids() == []
