import pytest

from monitor.assessment.history.result_cache import Cache


@pytest.fixture
def computed(monkeypatch):
    """The name of each result that an analysis computes, and does not find in the cache."""
    names, put = [], Cache.put
    monkeypatch.setattr(Cache, "put", lambda self, name, *rest: names.append(name) or put(self, name, *rest))
    return names
