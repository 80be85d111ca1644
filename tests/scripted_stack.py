"""The real gateway, tokenizer and parser around the scripted engine, each a process."""

import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tests.processes import Running, Stack, free_port, start_process, start_service

SCRIPTED_ENGINE = (sys.executable, "-m", "tercet.testing")


@dataclass
class ScriptedStack(Stack):
    """Its `address` and `url` are the gateway's."""

    services: dict[str, Running]

    @property
    def addresses(self):
        return {name: each.address for name, each in self.services.items() if name != "gateway"}


def start_scripted_engine(model, *arguments, port=None, **options):
    port = port or free_port()
    return start_process([*SCRIPTED_ENGINE, model, "--port", port, *arguments], port, **options)


@contextmanager
def start_gateway(addresses, *arguments, **options):
    """Run a gateway in front of the services at these addresses."""
    http_port = free_port()
    flags = [f"--{name}-address={address}" for name, address in addresses.items()]
    with start_service("gateway", *flags, "--http-port", http_port, *arguments, **options) as run:
        yield Stack(run.process, run.port, run.log_path, http_port)


@contextmanager
def start_scripted_stack(model, *gateway_arguments, env=None):
    """Serve a model's vocabulary and template, with replies from `tercet.testing.Script`."""
    options = {"wait": False, "env": env}
    with ExitStack() as scope:
        services = {
            "tokenizer": scope.enter_context(start_service("tokenizer", model, **options)),
            "inference": scope.enter_context(start_scripted_engine(model, **options)),
            "parser": scope.enter_context(start_service("parser", model, **options)),
        }
        addresses = {name: each.address for name, each in services.items()}
        gateway = scope.enter_context(start_gateway(addresses, *gateway_arguments, **options))
        services["gateway"] = gateway
        for service in services.values():
            service.wait_until_serving()
        yield ScriptedStack(**vars(gateway), services=services)
