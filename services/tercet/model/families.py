"""Well-known kinds of chat template: what ends their turns, and a template for each.

Files often list too few stop tokens, and older GGUF files have no template at all.
"""

from collections.abc import Container
from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    """A model is of this family when its template, or else its vocabulary, has all the markers."""

    name: str
    markers: tuple[str, ...]
    stop_tokens: tuple[str, ...]
    template: str | None = None


def _turns(turn: str, opening: str, *, start: str = "") -> str:
    """A template in which each message is one `turn`, an expression in `role` and `content`."""
    return (
        f"{start}{{% for message in messages %}}"
        "{% set role, content = message.role, message.content %}"
        f"{{{{ {turn} }}}}{{% endfor %}}"
        f"{{% if add_generation_prompt %}}{{{{ {opening!r} }}}}{{% endif %}}"
    )


def _without_system_role(user: str, assistant: str, opening: str) -> str:
    """The same for a family that knows two roles, and puts system text before the user's."""
    return (
        "{{ bos_token }}{% set held = namespace(text='') %}{% for message in messages %}"
        "{% set content = held.text + message.content | trim %}{% set held.text = '' %}"
        r"{% if message.role == 'system' and not loop.last %}{% set held.text = content + '\n\n' %}"
        f"{{% elif message.role == 'assistant' %}}{{{{ {assistant} }}}}"
        f"{{% else %}}{{{{ {user} }}}}{{% endif %}}{{% endfor %}}"
        f"{{% if add_generation_prompt %}}{{{{ {opening!r} }}}}{{% endif %}}"
    )


# The first that fits wins, so a family stands before any whose markers it also has.
FAMILIES = (
    Family("harmony", ("<|start|>", "<|channel|>", "<|message|>"), ("<|return|>", "<|call|>")),
    Family(
        "phi-4",
        ("<|im_start|>", "<|im_sep|>", "<|im_end|>"),
        ("<|im_end|>", "<|endoftext|>"),
        _turns(
            "'<|im_start|>' + role + '<|im_sep|>' + content + '<|im_end|>'",
            "<|im_start|>assistant<|im_sep|>",
        ),
    ),
    Family(
        "chatml",
        ("<|im_start|>", "<|im_end|>"),
        ("<|im_end|>", "<|endoftext|>"),
        _turns(
            r"'<|im_start|>' + role + '\n' + content + '<|im_end|>\n'", "<|im_start|>assistant\n"
        ),
    ),
    Family(
        "llama-3",
        ("<|start_header_id|>", "<|eot_id|>"),
        ("<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"),
        _turns(
            r"'<|start_header_id|>' + role + '<|end_header_id|>\n\n' + content | trim"
            " + '<|eot_id|>'",
            "<|start_header_id|>assistant<|end_header_id|>\n\n",
            start="{{ bos_token }}",
        ),
    ),
    Family("llama-4", ("<|header_start|>", "<|eot|>"), ("<|eot|>", "<|eom|>", "<|end_of_text|>")),
    Family(
        "granite",
        ("<|start_of_role|>", "<|end_of_role|>"),
        ("<|end_of_text|>",),
        _turns(
            r"'<|start_of_role|>' + role + '<|end_of_role|>' + content + '<|end_of_text|>\n'",
            "<|start_of_role|>assistant<|end_of_role|>",
        ),
    ),
    Family("gemma-4", ("<|turn>", "<turn|>"), ("<turn|>", "<|tool_response>", "<eos>")),
    Family(
        "gemma",
        ("<start_of_turn>", "<end_of_turn>"),
        ("<end_of_turn>", "<start_function_response>", "<eos>"),
        _without_system_role(
            r"'<start_of_turn>user\n' + content + '<end_of_turn>\n'",
            r"'<start_of_turn>model\n' + content + '<end_of_turn>\n'",
            "<start_of_turn>model\n",
        ),
    ),
    Family(
        "phi-3",
        ("<|assistant|>", "<|end|>"),
        ("<|end|>", "<|endoftext|>"),
        _turns(r"'<|' + role + '|>\n' + content + '<|end|>\n'", "<|assistant|>\n"),
    ),
    Family("glm", ("[gMASK]", "<|assistant|>"), ("<|user|>", "<|observation|>", "<|endoftext|>")),
    Family("deepseek", ("<｜User｜>", "<｜Assistant｜>"), ("<｜end▁of▁sentence｜>",)),
    Family("command", ("<|START_OF_TURN_TOKEN|>",), ("<|END_OF_TURN_TOKEN|>",)),
    Family("kimi", ("<|im_middle|>", "<|im_end|>"), ("<|im_end|>", "[EOS]")),
    Family(
        "mistral",
        ("[INST]", "[/INST]"),
        ("</s>",),
        _without_system_role("'[INST] ' + content + '[/INST]'", "' ' + content + eos_token", ""),
    ),
)


def find_family(template: str | None, added_tokens: Container[str]) -> Family | None:
    """The family of a template, or of a vocabulary that has none."""
    evidence = added_tokens if template is None else template
    fitting = (each for each in FAMILIES if all(marker in evidence for marker in each.markers))
    return next(fitting, None)
