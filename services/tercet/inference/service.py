"""InferenceService: translates between protobuf and the served model."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from tercet.constraints.kinds import constraint_from_proto
from tercet.inference.engine.request import Finish, Origin, Output
from tercet.inference.engine.runtime import Logprobs
from tercet.inference.served import Generation, ServedModel
from tercet.rpc.calls import caller_identity
from tercet.rpc.handlers import Context
from tercet.v1 import common_pb2, inference_pb2, inference_pb2_grpc

_ORIGINS = {
    Origin.SAMPLED: common_pb2.TOKEN_ORIGIN_SAMPLED,
    Origin.FORCED: common_pb2.TOKEN_ORIGIN_FORCED,
    Origin.DRAFTED: common_pb2.TOKEN_ORIGIN_DRAFTED,
}
_FINISHES = {
    Finish.STOP: common_pb2.FINISH_REASON_STOP,
    Finish.LENGTH: common_pb2.FINISH_REASON_LENGTH,
    None: common_pb2.FINISH_REASON_UNSPECIFIED,
}
_COUNTS = ("max_tokens", "logprob_count", "prompt_logprob_count")


class InferenceService(inference_pb2_grpc.InferenceServiceServicer):
    def __init__(self, model: ServedModel) -> None:
        self._model = model

    async def Generate(
        self, request: inference_pb2.GenerateRequest, context: Context
    ) -> AsyncIterator[inference_pb2.GenerateResponse]:
        async with aclosing(await self._model.generate(_generation(request))) as outputs:
            async for output in outputs:
                if output.prompt_logprobs:  # There may be enough to hold up every other stream.
                    yield await asyncio.to_thread(_response, output)
                else:
                    yield _response(output)

    async def GetModel(
        self, request: inference_pb2.GetModelRequest, context: Context
    ) -> inference_pb2.GetModelResponse:
        model, info = self._model, self._model.engine.info
        return inference_pb2.GetModelResponse(
            name=model.name,
            architecture=info.architecture,
            context_tokens=model.context_tokens,
            vocabulary_size=model.vocabulary_size,
            eos_ids=model.vocabulary.eos_ids,
            vocabulary_fingerprint=model.vocabulary.fingerprint,
            device=info.device,
            precision=info.precision,
            attention_kernel=info.attention_kernel,
            kv_capacity_tokens=model.kv_capacity_tokens,
            default_sampling=common_pb2.Sampling(**model.defaults.sampling()),
            default_stop_strings=model.defaults.stop_strings,
        )


def _generation(request: inference_pb2.GenerateRequest) -> Generation:
    sampling = {field.name: value for field, value in request.sampling.ListFields()}
    sampling["logit_bias"] = dict(request.sampling.logit_bias)
    counts: dict[str, Any] = {f.name: v for f, v in request.ListFields() if f.name in _COUNTS}
    return Generation(
        prompt=request.prompt_ids[:],
        sampling=sampling,
        constraint=constraint_from_proto(request.constraint),
        stop_ids=request.stop_ids[:],
        ignore_eos=request.ignore_eos,
        cache_salt=request.cache_salt,
        caller=caller_identity(),
        **counts,
    )


def _response(output: Output) -> inference_pb2.GenerateResponse:
    return inference_pb2.GenerateResponse(
        ids=output.ids,
        origins=[_ORIGINS[origin] for origin in output.origins],
        logprobs=[_position(each) for each in output.logprobs],
        prompt_logprobs=[_position(each) for each in output.prompt_logprobs],
        cached_token_count=output.cached_tokens,
        finish_reason=_FINISHES[output.finish],
        stop_id=output.stop_id,
    )


def _position(logprobs: Logprobs) -> common_pb2.PositionLogprobs:
    return common_pb2.PositionLogprobs(
        token=common_pb2.Logprob(token_id=logprobs.token, logprob=logprobs.logprob),
        alternatives=[
            common_pb2.Logprob(token_id=token, logprob=logprob)
            for token, logprob in logprobs.alternatives
        ],
    )
