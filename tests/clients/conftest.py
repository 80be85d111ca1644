"""One stack around the scripted engine, which wants an API key."""

import pytest

from tests.gateway.support import write_thinking_model
from tests.scripted_stack import start_scripted_stack


@pytest.fixture(scope="session")
def key():
    return "a-test-key"


@pytest.fixture(scope="session")
def keyed_stack(tmp_path_factory, key):
    model = write_thinking_model(tmp_path_factory.mktemp("model"))
    with start_scripted_stack(model, env={"TERCET_API_KEY": key}) as stack:
        yield stack


@pytest.fixture
def engine_cancellations(keyed_stack):
    """Counts the calls that the engine has seen cancelled since the test began."""

    def count():
        logs = keyed_stack.services["inference"].logs()
        return sum(log.get("code") == "CANCELLED" for log in logs)

    before = count()
    return lambda: count() - before
