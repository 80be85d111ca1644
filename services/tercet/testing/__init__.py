"""An inference service that writes what it is told to, for testing everything around the engine.

Run it in place of `tercet inference` with `python -m tercet.testing MODEL --port PORT`. It loads
the model's vocabulary and no weights. A request carries its own script, anywhere in its prompt:

    script = Script(["<think>", "hm", "</think>", "Hello."])
    client.chat([{"role": "user", "content": script.as_prompt()}])
"""

from tercet.testing.script import Script

__all__ = ["Script"]
