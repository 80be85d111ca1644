"""Real models at a high temperature, through the inference service, never leave a schema."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tercet.v1 import common_pb2, inference_pb2, inference_pb2_grpc
from tests.grammar.helpers import is_valid, real_writer
from tests.processes import DEFAULT_MODEL, start_service

SEEDS = int(os.environ.get("TERCET_TEST_SEEDS", "2"))
SHORT = {"type": "string", "maxLength": 6}
PRICE = {"type": "number", "minimum": -0.32, "maximum": 5.87, "multipleOf": 0.01}


def closed(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


SCHEMAS = [
    {"type": ["boolean", "null"]},
    PRICE,
    {"enum": ["car", "cart", "carton", 1, 12]},
    {"type": "string", "pattern": "^[A-Z]{2}-[0-9]{3}$"},
    {"type": "string", "format": "date"},
    {"type": "array", "items": SHORT, "minItems": 1, "maxItems": 3},
    closed(name=SHORT, extra=closed(), at=closed(x=PRICE) | {"required": ["x"]})
    | {"required": ["name", "at"]},
    {"anyOf": [{"type": "integer", "minimum": 7, "maximum": 130}, closed(next={"$ref": "#"})]},
]


@pytest.fixture(params=["openai-community/gpt2", DEFAULT_MODEL])
def service(request):
    """A model's name and the address of its inference service."""
    if request.param == DEFAULT_MODEL:
        yield request.param, request.getfixturevalue("stack").address_of("inference")
    else:
        with start_service("inference", request.param) as running:
            yield request.param, running.address


def test_every_finished_answer_validates_and_a_refusal_harms_no_other(service):
    model, address = service
    writer = real_writer(model)

    def generate(schema, seed):
        request = inference_pb2.GenerateRequest(
            prompt_ids=writer.ids("Some JSON:\n"),
            max_tokens=80,
            sampling=common_pb2.Sampling(temperature=1.5, seed=seed),
            constraint=common_pb2.Constraint(schema_json=json.dumps(schema)),
        )
        responses = list(stub.Generate(request))
        text = writer.text(token for response in responses for token in response.ids)
        return text if responses[-1].finish_reason == common_pb2.FINISH_REASON_STOP else None

    with grpc.insecure_channel(address) as channel, ThreadPoolExecutor(16) as pool:
        stub = inference_pb2_grpc.InferenceServiceStub(channel)
        cases = [schema for schema in SCHEMAS for _ in range(SEEDS)]
        answers = pool.map(generate, cases, range(len(cases)))
        with pytest.raises(grpc.RpcError) as refused:
            generate({"contains": {"const": 1}}, 0)
        finished = [(schema, text) for schema, text in zip(cases, answers, strict=True) if text]

    assert refused.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert '"contains"' in refused.value.details()
    assert [text for schema, text in finished if not is_valid(schema, text)] == []
    assert len(finished) >= 0.9 * len(cases)
