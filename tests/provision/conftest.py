import pytest

from cluster.progress import Progress


class Recorder(Progress):
    def __init__(self):
        self.news = []

    def working(self, text, fraction=None):
        self.news.append((text, fraction))


@pytest.fixture
def progress():
    return Recorder()


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    return tmp_path / "my cache" / "rpcctl"
