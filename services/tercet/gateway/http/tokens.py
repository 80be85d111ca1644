"""POST /tokenize and /detokenize, in the shapes of both vLLM and llama.cpp."""

from aiohttp import web
from pydantic import Field

from tercet.errors import InvalidInputError
from tercet.gateway.core import Gateway
from tercet.gateway.http.body import Body, TokenIds, to_json_text
from tercet.gateway.http.chat import Messages
from tercet.gateway.http.conversation import Tools
from tercet.gateway.http.options import spelled
from tercet.gateway.http.respond import Json, json_response
from tercet.v1.tokenizer_pb2 import RenderChatRequest


class TokenizeBody(Body):
    model: str = ""
    prompt: str | None = Field(None, description="Text, encoded as /v1/completions would.")
    content: str | None = Field(None, description="Text, with no BOS unless asked for.")
    messages: Messages | None = None
    tools: Tools = Field([])
    chat_template_kwargs: Json = Field({})
    add_generation_prompt: bool = True
    continue_final_message: bool = False
    add_special_tokens: bool | None = spelled("add_special_tokens", "add_special")
    parse_special: bool = Field(True, description="Read marker text as control tokens.")
    return_token_strs: bool = False
    with_pieces: bool = Field(False, description="Give each token as an id and a piece.")


class DetokenizeBody(Body):
    model: str = ""
    tokens: TokenIds


async def tokenize(request: web.Request, gateway: Gateway, body: TokenizeBody) -> web.Response:
    """Turn a text or a conversation into token ids."""
    model = await gateway.model(body.model)
    ids = await _encode(gateway, body)
    result: Json = {"count": len(ids), "max_model_len": model.engine.context_tokens, "tokens": ids}
    if body.return_token_strs or body.with_pieces:
        texts = [piece.decode(errors="backslashreplace") for piece in await gateway.pieces(ids)]
        result["token_strs"] = texts
        if body.with_pieces:
            result["tokens"] = [
                {"id": id, "piece": text} for id, text in zip(ids, texts, strict=True)
            ]
    return json_response(result)


async def detokenize(request: web.Request, gateway: Gateway, body: DetokenizeBody) -> web.Response:
    """Turn token ids into text."""
    await gateway.model(body.model)
    text = await gateway.decode(body.tokens)
    return json_response({"prompt": text, "content": text})


async def _encode(gateway: Gateway, body: TokenizeBody) -> list[int]:
    if sum(given is not None for given in (body.prompt, body.content, body.messages)) != 1:
        raise InvalidInputError("Give one of `prompt`, `content` and `messages`.", field="prompt")
    if body.messages is None:
        add_special = body.add_special_tokens
        return await gateway.encode(
            body.prompt or body.content or "",
            add_special_tokens=body.content is None if add_special is None else add_special,
            parse_markers=body.parse_special,
        )
    request = RenderChatRequest(
        messages=[message.to_proto() for message in body.messages],
        tools=[tool.to_proto() for tool in body.tools],
        template_options_json=to_json_text(body.chat_template_kwargs),
        continue_last_message=body.continue_final_message,
        add_generation_prompt=body.add_generation_prompt and not body.continue_final_message,
    )
    return list((await gateway.render(request)).ids)
