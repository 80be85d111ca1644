"""The gateway's own limits. Each sits well above real use."""

from tercet.errors import InvalidInputError, check_limit
from tercet.limits import check_salt
from tercet.v1.chat_pb2 import GenerationOptions

MAX_STOP_STRINGS = 64
MAX_STOP_STRING_CHARACTERS = 256
MAX_CHOICES = 128
MAX_CHOICES_AT_ONCE = 16
MAX_BODY_SECONDS = 60

# These bound the work of reading an HTTP body.
MAX_CONTENT_PARTS = 10_000
MAX_FIELDS = 256


def check_options(options: GenerationOptions) -> None:
    """Check the options that the gateway applies itself; the engine checks the others."""
    check_salt(options.cache_salt)
    check_limit("stop strings", len(options.stop_strings), MAX_STOP_STRINGS, field="stop")
    for stop in options.stop_strings:
        check_limit(
            "characters in a stop string", len(stop), MAX_STOP_STRING_CHARACTERS, field="stop"
        )
        if not stop:
            raise InvalidInputError("A stop string cannot be empty.", field="stop")
