"""Small vocabularies, and ways to write text under a grammar with no model."""

import json
import re
import tempfile
from decimal import Decimal, localcontext
from functools import cache
from pathlib import Path

from jsonschema import Draft202012Validator, FormatChecker

from tercet.constraints.compiler import GrammarCompiler
from tercet.model.locate import locate_model
from tercet.model.vocabulary import load_vocabulary
from tests.tiny_models import write_model

END = "<|im_end|>"


class Writer:
    """Writes under constraints in one vocabulary, whose first 256 tokens need not be the bytes."""

    def __init__(self, vocabulary):
        self.vocabulary = vocabulary
        self.compiler = GrammarCompiler(vocabulary, vocabulary.size + 5, vocabulary.eos_ids)
        self._markers = re.compile(f"({'|'.join(map(re.escape, vocabulary.markers))})")

    def ids(self, text):
        """The tokens of `text`, with each marker as its own token."""
        cuts = enumerate(self._markers.split(text))
        markers, encode = self.vocabulary.markers, self.vocabulary.encode
        return [token for at, cut in cuts for token in ([markers[cut]] if at % 2 else encode(cut))]

    def text(self, ids):
        return b"".join(self.vocabulary.token_bytes[token] for token in ids).decode(
            errors="replace"
        )

    def after(self, constraint, text):
        """A matcher that has written `text`."""
        matcher = self.compiler.compile(constraint)
        for token in self.ids(text):
            matcher.advance(token)
        return matcher

    def accepts(self, constraint, text):
        ids = [*self.ids(text), self.vocabulary.eos_ids[0]]
        return self.compiler.compile(constraint).valid_prefix_length(ids) == len(ids)

    def sample(self, constraint, rng, phrases=(), limit=1500):
        """Random allowed tokens up to an end, or None. It often tries to write one of `phrases`."""
        phrases = [self.ids(phrase) for phrase in ('"', "'", "}", "]", ", ", "\n", *phrases)]
        matcher, ids, wanted = self.compiler.compile(constraint), [], []
        while len(ids) < limit:
            if matcher.can_end and len(ids) > limit // 5:
                return ids
            if not wanted and rng.random() < 0.4:
                fitting = [phrase for phrase in phrases if matcher.allows(phrase[0])]
                wanted = list(rng.choice(fitting)) if fitting else []
            if wanted and matcher.allows(wanted[0]):
                token = wanted.pop(0)
            elif matcher.can_end and rng.random() < 0.02:
                return ids
            else:
                token, wanted = rng.choice(matcher.allowed_tokens()), []
            if token in self.vocabulary.eos_ids:
                assert matcher.can_end
                return ids
            matcher.advance(token)
            ids.append(token)
        return None


@cache
def tiny_writer(*markers):
    """A writer for a byte-level vocabulary whose only markers are END and these."""
    with tempfile.TemporaryDirectory() as folder:
        path = write_model(Path(folder), "llama") / "tokenizer.json"
        spec = json.loads(path.read_text())
        kept = next(token for token in spec["added_tokens"] if token["content"] == END)
        first = len(spec["model"]["vocab"])
        ordinary = {token["content"] for token in spec["added_tokens"]} - {END}
        spec["model"]["vocab"] = {
            f"Ġu{token}" if text in ordinary else text: token
            for text, token in spec["model"]["vocab"].items()
        }
        spec["added_tokens"] = [kept] + [
            kept | {"id": first + index, "content": text, "special": False}
            for index, text in enumerate(markers)
        ]
        path.write_text(json.dumps(spec))
        writer = Writer(load_vocabulary(locate_model(folder, weights=False)))
        writer.vocabulary.encode("")  # The encoder reads the files on first use.
    return writer


@cache
def real_writer(model):
    return Writer(load_vocabulary(locate_model(model, weights=False)))


def is_valid(schema, text):
    """Whether the JSON in `text` obeys `schema`, with decimals compared exactly."""
    exact = json.loads(json.dumps(schema), parse_float=Decimal)
    validator = Draft202012Validator(exact, format_checker=FormatChecker())
    with localcontext(prec=400):
        return validator.is_valid(json.loads(text, parse_float=_number))


def _number(text):
    value = Decimal(text)
    return int(value) if value == int(value) else value
