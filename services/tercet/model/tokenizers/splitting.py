"""How byte-level vocabularies split text into words, under the names that GGUF files use.

The tokenizers library has fast paths for the spellings that tokenizer.json files use. An
equivalent spelling, such as tiktoken's possessive one, runs four times slower.
"""

from dataclasses import dataclass

from tercet.errors import SetupError


@dataclass(frozen=True)
class Splitting:
    """Regular expressions to apply in turn, and what else the name implies."""

    patterns: tuple[str, ...]
    whole_words: bool = False  # A word that is in the vocabulary skips the merges.
    adds_bos: bool = False
    nfc: bool = False


_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SYMBOLS = r" ?[^\s\p{L}\p{N}]+[\r\n]*"
_SYMBOLS_AND_SLASH = r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_DIGIT = r"\p{N}"
_TRIPLE = r"\p{N}{1,3}"
# Digits group from the right. Done in one step, that takes quadratic time.
_THOUSANDS = (r"\d+\b", r"\A\d{1,2}(?=(?:\d{3})+\z)")
_HAN_AND_KANA = "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+"
_NON_WESTERN = r"[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_BLOOM = r" ?[^(\s|.,!?\u2026\u3002\uFF0C\u3001\u0964\u06D4\u060C)]+"
_DEEPSEEK_V3 = (
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|{_SPACES}"
).replace(r"\r\n", "\r\n")
# The cased letters of the Unicode version that DeepSeek's first models were trained with.
_DEEPSEEK_LETTERS = (
    r"A-Za-z\u00B5\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u01BA\u01BC-\u01BF\u01C4-\u0293\u0295-\u02AF"
    r"\u0370-\u0373\u0376\u0377\u037B-\u037D\u037F\u0386\u0388-\u038A\u038C\u038E-\u03A1"
    r"\u03A3-\u03F5\u03F7-\u0481\u048A-\u052F\u0531-\u0556\u10A0-\u10C5\u13A0-\u13F5\u13F8-\u13FD"
    r"\u1C90-\u1CBA\u1CBD-\u1CBF\u1D00-\u1D2B\u1D6B-\u1D77\u1D79-\u1D9A\u1E00-\u1F15\u1F18-\u1F1D"
    r"\u1F20-\u1F45\u1F48-\u1F4D\u1F50-\u1F57\u1F59\u1F5B\u1F5D\u1F5F-\u1F7D\u1F80-\u1FB4"
    r"\u1FB6-\u1FBC\u1FBE\u1FC2-\u1FC4\u1FC6-\u1FCC\u1FD0-\u1FD3\u1FD6-\u1FDB\u1FE0-\u1FEC"
    r"\u1FF2-\u1FF4\u1FF6-\u1FFC\u2102\u2107\u210A-\u2113\u2115\u2119-\u211D\u2124\u2126\u2128"
    r"\u212A-\u212D\u212F-\u2134\u2139\u213C-\u213F\u2145-\u2149\u214E\u2183\u2184\u2C00-\u2C7B"
    r"\u2C7E-\u2CE4\u2CEB-\u2CEE\u2CF2\u2CF3\uA640-\uA66D\uA680-\uA69B\uA722-\uA76F\uA771-\uA787"
    r"\uA78B-\uA78E\uAB70-\uABBF\uFB00-\uFB06\uFB13-\uFB17\uFF21-\uFF3A\uFF41-\uFF5A"
    r"\U00010400-\U0001044F\U000104B0-\U000104D3\U000104D8-\U000104FB\U00010C80-\U00010CB2"
    r"\U00010CC0-\U00010CF2\U000118A0-\U000118DF\U0001E900-\U0001E943"
)
_DEEPSEEK_SYMBOLS = r"\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+"


def _gpt4(digits: str, word: str = r"\p{L}+", symbols: str = _SYMBOLS) -> str:
    return "|".join((_SUFFIX, _LEAD + word, digits, symbols, _SPACES))


def _off_fast_path(pattern: str) -> str:
    """The same matches, but a long run of spaces does not overflow the backtracking stack."""
    return pattern.replace(r"\s+(?!\S)", r"(?:\s{32}(?=\s\s))*+\s+(?!\S)")


def _gpt4o(
    digits: str, suffix: str = f"{_SUFFIX}?", symbols: str = _SYMBOLS_AND_SLASH, only: str = ""
) -> str:
    """Words end where lower case turns to upper. `only` narrows both sets of letters."""
    upper = rf"[\p{{Lu}}\p{{Lt}}\p{{Lm}}\p{{Lo}}\p{{M}}{only}]"
    lower = rf"[\p{{Ll}}\p{{Lm}}\p{{Lo}}\p{{M}}{only}]"
    words = (f"{_LEAD}{upper}*{lower}+{suffix}", f"{_LEAD}{upper}+{lower}*{suffix}")
    return "|".join((*words, digits, symbols, _SPACES))


_BY_NAMES = {
    "gpt-2 r50k_base p50k_base phi-2 mpt olmo jais trillion exaone4 gigachat mellum a.x-4.0 "
    "granite-docling modern-bert roberta-bpe jina-es jina-de jina-v1-en jina-v2-es jina-v2-de "
    "jina-v2-code": Splitting((_GPT2,)),
    "starcoder refact command-r smollm codeshell exaone minerva-7b mellum2": Splitting(
        (_DIGIT, _GPT2)
    ),
    "falcon": Splitting((r"[\p{P}$+<=>^~|`]+", _GPT2, "[0-9][0-9][0-9]")),
    "default": Splitting((r"[\p{P}$+<=>^~|]+", _GPT2, r"\p{N}+", "[0-9][0-9][0-9]")),
    "cl100k_base dbrx smaug-bpe chatglm-bpe": Splitting((_gpt4(_TRIPLE),)),
    "glm4 glm5": Splitting((_gpt4(_TRIPLE),), whole_words=True),
    "llama-bpe llama3 llama-v3 falcon3 falcon-h1 lfm2 midm-2.0 jina-v5-nano": Splitting(
        (_gpt4(_TRIPLE),), whole_words=True, adds_bos=True
    ),
    "minicpm5": Splitting((_TRIPLE, _gpt4(r"\p{N}+")), whole_words=True),
    "qwen2 deepseek-r1-qwen": Splitting((_gpt4(_DIGIT),), nfc=True),
    "qwen35": Splitting(
        (_gpt4(_DIGIT, r"[\p{L}\p{M}]+", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"),), nfc=True
    ),
    "stablelm2 hunyuan solar-open grok-2 megrez kormo f2llmv2 domyn-edge bailingmoe bailingmoe2 "
    "llada-moe": Splitting((_gpt4(_DIGIT),)),
    "seed-coder": Splitting((_off_fast_path(_gpt4(_DIGIT, symbols=r" ?[^\s\p{L}\p{N}\r\n]+")),)),
    "laguna": Splitting((r"[^\n]+|\n+", _gpt4(_DIGIT))),
    "k2-horizon": Splitting((_off_fast_path(_gpt4(_TRIPLE, r"[\p{L}\p{M}\u200C\u200D]+")),)),
    "exaone-moe": Splitting(
        (_off_fast_path(_gpt4(_DIGIT, r"\p{L}(?:\p{M}| ?\p{L})*", r" ?[^\s\p{L}\p{N}]+[\r\n/]?")),)
    ),
    "o200k_base gpt-4o llama4 minimax-m2 kanana2 talkie": Splitting((_gpt4o(_TRIPLE),)),
    "granite-embed-multi-97m inkling2": Splitting((_gpt4o(_TRIPLE),), whole_words=True),
    "tekken pixtral": Splitting((_gpt4o(_DIGIT, suffix=""),), whole_words=True, adds_bos=True),
    "tiny_aya cohere2moe": Splitting((*_THOUSANDS, _gpt4o(_TRIPLE))),
    "kimi-k2": Splitting(
        (r"[\p{Han}]+|" + _gpt4o(_TRIPLE, symbols=_SYMBOLS, only=r"&&[^\p{Han}]"),)
    ),
    "deepseek-v3 hunyuan-dense joyai-llm hy_v4": Splitting((_TRIPLE, _HAN_AND_KANA, _DEEPSEEK_V3)),
    "deepseek-coder": Splitting((r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _NON_WESTERN, _DIGIT)),
    "deepseek-llm": Splitting(
        (
            r"[\r\n]",
            rf"\s?[{_DEEPSEEK_LETTERS}]+",
            _DEEPSEEK_SYMBOLS,
            r"\s+$",
            _NON_WESTERN,
            r"\p{N}+",
        )
    ),
    "bloom poro-chat gpt3-finnish": Splitting((_BLOOM,)),
    "viking": Splitting((_BLOOM, _DIGIT)),
}
SPLITTINGS = {name: each for names, each in _BY_NAMES.items() for name in names.split()}


def find_splitting(name: str, file_name: str) -> Splitting:
    """Look a name up. A guess would give plausible ids that the model was never trained on."""
    if name not in SPLITTINGS:
        raise SetupError(
            f"{file_name} needs the pre-tokenizer {name[:80]!r}, which Tercet does not know. "
            f"It knows {', '.join(sorted(SPLITTINGS))}.",
            reason="UNKNOWN_PRE_TOKENIZER",
        )
    return SPLITTINGS[name]
