import pytest


@pytest.fixture
def own_cache(tmp_path_factory, monkeypatch):
    """An empty cache, so that throwaway vocabularies stay out of the user's."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TERCET_CACHE_DIR", str(folder))
    return folder
