"""The limits and checks that more than one service applies, each on its own port."""

from collections.abc import Collection

from tercet.errors import InvalidInputError, check_limit

MAX_MESSAGES = 10_000
MAX_TOOLS = 1_024
MAX_LOGIT_BIASES = 4_096
MAX_SALT_CHARACTERS = 1_024


def check_prompt_length(
    length: int, context_tokens: int, max_tokens: int | None, *, field: str
) -> None:
    """Refuse a prompt that leaves no room for a reply. One that is only scored needs none."""
    if not length:
        raise InvalidInputError("The prompt is empty.", field=field)
    if length + (max_tokens != 0) > context_tokens:
        # Clients and frameworks recognise this error by OpenAI's wording and code.
        raise InvalidInputError(
            f"This model's maximum context length is {context_tokens} tokens, and the prompt has "
            f"{length}, which leaves no room for a reply. Shorten the prompt.",
            reason="CONTEXT_LENGTH_EXCEEDED",
            field=field,
            limit=context_tokens,
            value=length,
        )


def check_token_ids(ids: Collection[int], vocabulary_size: int, *, field: str) -> None:
    for token in (min(ids, default=0), max(ids, default=0)):
        if not 0 <= token < vocabulary_size:
            raise InvalidInputError(
                f"{field} holds the id {token}, which is outside the vocabulary. This model's ids "
                f"are 0 to {vocabulary_size - 1}.",
                reason="TOKEN_OUT_OF_RANGE",
                field=field,
                limit=vocabulary_size,
                value=token,
            )


def check_salt(cache_salt: str) -> None:
    check_limit("cache salt characters", len(cache_salt), MAX_SALT_CHARACTERS, field="cache_salt")
