import pytest

from tests.shared_data import ROOT


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.deploy)


@pytest.fixture(autouse=True)
def in_the_repository(monkeypatch):
    monkeypatch.chdir(ROOT)
