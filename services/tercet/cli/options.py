"""Arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"

HTTP_PORT = 8000
GATEWAY_PORT = 50051
TOKENIZER_PORT = 50052
INFERENCE_PORT = 50053
PARSER_PORT = 50054

_MODEL = typer.Argument(
    envvar="TERCET_MODEL",
    metavar="MODEL",
    help="A hub id, a folder, a .gguf file or ollama:NAME[:TAG].",
)

Model = Annotated[str, _MODEL]
OptionalModel = Annotated[str | None, _MODEL]
Revision = Annotated[
    str | None, typer.Option(help="The branch, tag or commit of a model on the hub.")
]
ChatTemplate = Annotated[
    Path | None,
    typer.Option(help="A Jinja file to use in place of the model's.", exists=True, dir_okay=False),
]
Port = Annotated[int, typer.Option(help="The gRPC port.", min=1, max=65535)]
