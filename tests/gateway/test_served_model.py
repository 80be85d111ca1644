"""Which combinations of services count as one model."""

import pytest

from tercet.errors import SetupError
from tercet.gateway.served_model import agree_on_model
from tercet.v1.inference_pb2 import GetModelResponse
from tercet.v1.parser_pb2 import DetectFormatResponse
from tercet.v1.tokenizer_pb2 import TokenizerInfo

ENGINE = GetModelResponse(name="mine", vocabulary_fingerprint="v")
TOKENIZERS = [
    TokenizerInfo(name="other", vocabulary_fingerprint="w"),
    TokenizerInfo(name="sibling", vocabulary_fingerprint="v", template_fingerprint="s"),
    TokenizerInfo(name="mine", vocabulary_fingerprint="v", template_fingerprint="t"),
]


def test_the_engines_tokenizer_is_chosen_and_a_parser_with_no_model_fits():
    assert agree_on_model(ENGINE, TOKENIZERS, DetectFormatResponse()).tokenizer.name == "mine"


@pytest.mark.parametrize(
    ("tokenizers", "parser", "named"),
    [
        (TOKENIZERS[:1], {}, "tokenizer loaded other"),
        (TOKENIZERS, {"vocabulary_fingerprint": "w"}, "parser has another vocabulary"),
        (TOKENIZERS, {"vocabulary_fingerprint": "v", "template_fingerprint": "s"}, "templates"),
    ],
)
def test_each_disagreement_is_named(tokenizers, parser, named):
    with pytest.raises(SetupError, match=named):
        agree_on_model(ENGINE, tokenizers, DetectFormatResponse(**parser))
