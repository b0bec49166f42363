import re

import pytest

from cluster.inventory import reference
from cluster.inventory.load import load
from cluster.planning.settings_check import check_settings
from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SNIPPETS = [
    block for page in PAGES for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
]
INVENTORIES = [block for block in SNIPPETS if "\nhead:" in f"\n{block}"] + [
    path.read_text() for path in sorted(ROOT.glob("inventory/*.yaml"))
]


def test_the_reference_is_current():
    assert (ROOT / "docs/variables.md").read_text() == reference.markdown(), "run `make docs`"


@pytest.mark.parametrize("text", INVENTORIES, ids=range(len(INVENTORIES)))
def test_every_inventory_in_the_manual_is_accepted(tmp_path, text):
    (tmp_path / "i.yaml").write_text(text)
    cluster = load(str(tmp_path / "i.yaml"))
    check_settings(cluster)
    assert cluster.workers


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
