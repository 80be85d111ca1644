"""`tercet tokenize`: encode, decode and count with no server."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any

import typer

from tercet.cli import options, streams
from tercet.errors import InvalidInputError
from tercet.json_text import load_json


def command(
    model: Annotated[
        str,
        typer.Option(
            "--model",
            "-m",
            metavar="MODEL",
            help="A model, an encoding such as cl100k_base, or a .tiktoken file.",
        ),
    ],
    file: streams.InputFile = None,
    jsonl: Annotated[
        bool, typer.Option("--jsonl", help="Read one JSON value a line, and answer each with one.")
    ] = False,
    count: Annotated[bool, typer.Option("--count", help="Print the number of tokens.")] = False,
    decode: Annotated[
        bool, typer.Option("--decode", help="Read a JSON array of ids and print its text.")
    ] = False,
    add_special_tokens: Annotated[
        bool, typer.Option("--add-special-tokens", help="Add BOS and the like, as the model does.")
    ] = False,
    parse_markers: Annotated[
        bool, typer.Option("--parse-markers", help="Read text such as <|im_end|> as its token.")
    ] = False,
    revision: options.Revision = None,
) -> None:
    """Turn text into a JSON array of token ids, or ids into text.

    Text is taken exactly as it is, a final newline included.

    Example: printf 'Hello, world' | tercet tokenize --model cl100k_base
    """
    from tercet.model.tokenizers.find import find_tokenizer
    from tercet.model.vocabulary import load_vocabulary
    from tercet.tokenizer.decoder import Decoder

    if decode and (count or add_special_tokens or parse_markers):
        raise typer.BadParameter("it cannot go with the flags for encoding.", param_hint="--decode")
    vocabulary = load_vocabulary(find_tokenizer(model, revision))
    source = file or sys.stdin.buffer
    inputs: Iterable[tuple[str, Any]]
    if jsonl:
        inputs = streams.read_json_lines(source)
    elif decode:
        inputs = [("The input", load_json(source.read(), field="The input"))]
    else:
        inputs = [("The input", streams.read_text(source, verbatim=True))]

    if decode:
        for text in _decode_each(Decoder(vocabulary).decode, inputs):
            streams.write(json.dumps(text, ensure_ascii=False) + "\n" if jsonl else text)
        return

    for place, text in inputs:
        if not isinstance(text, str):
            raise InvalidInputError(f"{place} must be a JSON string.")
        encoding = vocabulary.encoder.encode(
            text, add_special_tokens=add_special_tokens, parse_markers=parse_markers
        )
        streams.write(f"{len(encoding) if count else encoding.ids}\n")


def _decode_each(
    decode: Callable[[list[int]], str], inputs: Iterable[tuple[str, Any]]
) -> Iterator[str]:
    for place, ids in inputs:
        if not (isinstance(ids, list) and all(type(each) is int for each in ids)):
            raise InvalidInputError(f"{place} must be a JSON array of ids.")
        try:
            yield decode(ids)
        except InvalidInputError as error:
            raise InvalidInputError(f"{place}: {error}") from error
