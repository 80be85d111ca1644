"""Memory follows the operator's budget."""

import grpc
import psutil

from tercet.v1 import inference_pb2, inference_pb2_grpc
from tests.processes import start_service
from tests.tiny_models import write_model

BUDGET_MB = 32


def test_a_long_context_costs_only_the_kv_budget(tmp_path):
    """The whole window of this model would take 2 GiB."""
    shape = {
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "num_key_value_heads": 4,
        "head_dim": 128,
    }
    model = write_model(tmp_path, "llama", max_position_embeddings=131_072, **shape)
    token_bytes = 4 * 4 * 128 * 2 * 4
    flags = ["--kv-cache-mb", BUDGET_MB, "--precision", "float32"]
    with (
        start_service("inference", model, *flags) as service,
        grpc.insecure_channel(service.address) as channel,
    ):
        stub = inference_pb2_grpc.InferenceServiceStub(channel)
        assert list(stub.Generate(inference_pb2.GenerateRequest(prompt_ids=b"hi", max_tokens=4)))
        described = stub.GetModel(inference_pb2.GetModelRequest())
        assert described.context_tokens <= described.kv_capacity_tokens
        assert described.kv_capacity_tokens * token_bytes == BUDGET_MB * 2**20
        assert psutil.Process(service.process.pid).memory_info().rss < 600 * 2**20
