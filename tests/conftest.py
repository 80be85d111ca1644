"""Fixtures for every test."""

import os

# Tests import these libraries without going through the `tercet` command.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import pytest
from hypothesis import HealthCheck, settings

from tests.processes import DEFAULT_MODEL, start_stack

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def stack():
    """The four processes with the default model, shared by all tests, which must leave it sound."""
    with start_stack(DEFAULT_MODEL) as running:
        yield running
