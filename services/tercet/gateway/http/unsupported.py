"""Request fields that Tercet does not implement: which are refused and which are ignored."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches

from tercet.errors import InvalidInputError

# Fields of OpenAI and other servers that change the result, each with the values at which it
# does not. Null and empty values never do.
HARMLESS_VALUES: Mapping[str, tuple[object, ...]] = {
    # OpenAI
    "audio": (),
    "background": (False,),
    "best_of": (1,),
    "context_management": (),
    "conversation": (),
    "function_call": ("none",),
    "functions": (),
    "modalities": (["text"],),
    "moderation": (),
    "previous_response_id": (),
    "prompt": (),
    "suffix": (),
    "truncation": ("disabled",),
    "verbosity": ("medium",),
    "web_search_options": (),
    # Fields that only some endpoints have
    "add_special_tokens": (False,),
    "echo": (False,),
    "input": (),
    "instructions": (),
    "messages": (),
    "text": (),
    "logprobs": (False,),
    "n": (1,),
    "prompt_logprobs": (),
    "tools": (),
    "top_logprobs": (0,),
    # vLLM and SGLang
    "add_generation_prompt": (True,),
    "allowed_token_ids": (),
    "bad_words": (),
    "chat_template": (),
    "documents": (),
    "guided_whitespace_pattern": (),
    "include_reasoning": (True,),
    "include_stop_str_in_output": (False,),
    "length_penalty": (1,),
    "logits_processors": (),
    "lora_path": (),
    "min_tokens": (0,),
    "no_stop_trim": (False,),
    "prompt_embeds": (),
    "return_tokens_as_token_ids": (False,),
    "skip_special_tokens": (False,),
    "stop_regex": (),
    "structural_tag": (),
    "truncate_prompt_tokens": (),
    "use_beam_search": (False,),
    "whitespace_pattern": (),
    # Other servers' names for what Tercet spells differently or lacks
    "enable_thinking": (),
    "format": (),
    "max_new_tokens": (),
    "min_new_tokens": (0,),
    "no_repeat_ngram_size": (0,),
    "num_beams": (1,),
    "options": (),
    "stop_sequences": (),
    "system": (),
    "think": (),
    "thinking": (),
    # llama.cpp
    "dry_multiplier": (0,),
    "dynatemp_range": (0,),
    "grammar_lazy": (False,),
    "lora": (),
    "mirostat": (0,),
    "n_probs": (0,),
    "repeat_last_n": (-1,),
    "samplers": (),
    "tfs_z": (1,),
    "top_a": (0,),
    "top_n_sigma": (-1, 0),
    "typical_p": (1,),
    "xtc_probability": (0,),
}
_LONGEST_FIELD_NAME = 40


def unsupported(field: str, detail: str = "") -> InvalidInputError:
    return InvalidInputError(
        f"`{field}` is not supported{detail and ': '}{detail}.",
        reason="UNSUPPORTED_PARAMETER",
        field=field,
    )


def refuse_unsupported(extra_fields: Mapping[str, object], known: Collection[str]) -> None:
    """Refuse the fields that would change the result, and slips of the pen for those that do."""
    for field, value in extra_fields.items():
        if field in HARMLESS_VALUES:
            # An empty object is all it takes to ask for a web search.
            empty = value in ("", [], {}) and field != "web_search_options"
            if not empty and value not in HARMLESS_VALUES[field]:
                raise unsupported(field, "it would change the result, so it is not ignored")
        elif field not in known and len(field) <= _LONGEST_FIELD_NAME:
            for meant in get_close_matches(field.lower(), known, n=1, cutoff=0.88):
                raise InvalidInputError(
                    f"There is no parameter `{field}`. Did you mean `{meant}`?",
                    reason="UNKNOWN_PARAMETER",
                    field=field,
                )
