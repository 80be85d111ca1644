"""The built-in formats, grouped by how they write a call's arguments."""

from tercet.parser.description import Format
from tercet.parser.families import channels, envelopes, literals, named_json, reasoning, tagged

BUILT_IN: tuple[Format, ...] = tuple(
    format
    for family in (reasoning, envelopes, named_json, tagged, literals, channels)
    for format in family.FORMATS
)
"""Where two read a template equally well, the earlier one wins."""

ALIASES = {
    "think": (
        "qwen3",
        "deepseek_r1",
        "nemotron_v3",
        "granite_thinking_parser",
        "holo2",
        "minicpmv",
        "minimax_m2_append_think",
    ),
    "hermes": ("qwen3_json", "granite4"),
    "phi4_mini_json": ("firefunction",),
    "qwen3_coder": ("qwen3_xml", "qwen4", "step3p5", "step5", "granite_toolcall_parser"),
    "zaya": ("zaya_xml",),
    "glm45": ("ling3",),
    "glm47": ("poolside_v1",),
    "pythonic": ("llama4_pythonic",),
    "harmony": ("openai", "openai_gptoss"),
    "muse_glimmer": ("muse", "musespark"),
}
"""Other names, by a format's own. With these, vLLM's parser names are all known."""
