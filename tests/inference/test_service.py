"""InferenceService through its port."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tercet.v1 import common_pb2, inference_pb2, inference_pb2_grpc
from tests.processes import free_port, run_tercet, start_service
from tests.tiny_tokenizer import EOS_ID

WINDOW = 512
STOP, LENGTH = common_pb2.FINISH_REASON_STOP, common_pb2.FINISH_REASON_LENGTH


@pytest.fixture(scope="module")
def stub(tiny_model):
    flags = ["--precision", "float32", "--context-tokens", WINDOW, "--kv-cache-mb", 1]
    with (
        start_service("inference", tiny_model, *flags) as service,
        grpc.insecure_channel(service.address) as channel,
    ):
        yield inference_pb2_grpc.InferenceServiceStub(channel)


def generate(stub, prompt, **fields):
    """The stream, folded into one response."""
    fields = {"max_tokens": 20, "sampling": {"temperature": 0}, **fields}
    whole = inference_pb2.GenerateResponse()
    for response in stub.Generate(inference_pb2.GenerateRequest(prompt_ids=prompt, **fields)):
        whole.MergeFrom(response)
    return whole


def test_the_model_is_described_as_it_runs(stub, vocabulary):
    model = stub.GetModel(inference_pb2.GetModelRequest())
    assert (model.architecture, model.device, model.precision) == ("llama", "cpu", "float32")
    assert (model.context_tokens, model.kv_capacity_tokens) == (WINDOW, 1024)
    assert (model.vocabulary_size, model.vocabulary_fingerprint) == (312, vocabulary.fingerprint)


def test_a_warm_prompt_reports_its_hit_and_gives_the_same_logprobs(stub):
    prompt = list(range(64))
    cold, warm = (generate(stub, prompt, logprob_count=2) for _ in range(2))
    salted = generate(stub, prompt, cache_salt="other")
    assert [each.cached_token_count for each in (cold, warm, salted)] == [0, 56, 0]
    assert cold.ids == warm.ids == salted.ids == [each.token.token_id for each in warm.logprobs]
    expected = [pytest.approx(each.token.logprob, abs=1e-4) for each in cold.logprobs]
    assert [each.token.logprob for each in warm.logprobs] == expected


def test_requests_that_overflow_the_store_together_match_their_solo_runs(stub):
    def ask(number, salt):
        options = {"sampling": {"temperature": 0.8, "seed": number}, "ignore_eos": True}
        return generate(stub, [number] * 90, max_tokens=120, cache_salt=salt, **options).ids

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(ask, range(8), "t" * 8))
    assert together == [ask(number, "solo") for number in range(8)]


def test_prompt_logprobs_score_what_was_generated(stub):
    written = generate(stub, [5, 6], max_tokens=150, ignore_eos=True, logprob_count=0)
    scored = generate(stub, [5, 6, *written.ids], max_tokens=0, prompt_logprob_count=1)
    assert (list(scored.ids), scored.finish_reason) == ([], LENGTH)
    expected = [pytest.approx(each.token.logprob, abs=1e-4) for each in written.logprobs]
    assert [each.token.logprob for each in scored.prompt_logprobs[1:]] == expected


def test_an_end_token_or_a_stop_id_ends_the_output_and_is_not_in_it(stub):
    for token, fields in ((EOS_ID, {}), (77, {"stop_ids": [76, 77]})):
        whole = generate(stub, [1], sampling={"logit_bias": {token: 100}}, **fields)
        assert (list(whole.ids), whole.stop_id, whole.finish_reason) == ([], token, STOP)


def test_the_window_ends_an_output_with_length(stub):
    whole = generate(stub, [1] * (WINDOW - 2), max_tokens=10, ignore_eos=True)
    assert (len(whole.ids), whole.finish_reason) == (2, LENGTH)


def test_padding_past_the_vocabulary_is_never_sampled(stub):
    hot = {"temperature": 100, "seed": 0}
    assert 300 < max(generate(stub, [1], max_tokens=500, ignore_eos=True, sampling=hot).ids) < 312


def test_a_constraint_binds_the_output(stub, vocabulary):
    whole = generate(stub, [1], constraint={"choices": {"values": ["the north", "the south"]}})
    assert b"".join(vocabulary.token_bytes[id] for id in whole.ids) in (b"the north", b"the south")
    assert common_pb2.TOKEN_ORIGIN_FORCED in whole.origins


@pytest.mark.parametrize(
    ("prompt", "fields", "cause"),
    [
        ([], {}, "empty"),
        ([1] * 513, {}, "512 tokens.* 513"),
        ([1, 312], {}, "the id 312"),
        ([-1], {}, "the id -1"),
        ([1], {"sampling": {"logit_bias": {999: 1}}}, "logit_bias holds the id 999"),
        ([1], {"sampling": {"top_p": 2}}, "top_p"),
        ([1], {"max_tokens": -1}, "max_tokens"),
        ([1], {"logprob_count": 21}, "21, and the limit is 20"),
        ([1], {"stop_ids": [1] * 257}, "257, and the limit is 256"),
        ([1], {"constraint": {"schema_json": '{"type": '}}, "JSON"),
        ([1], {"constraint": {"regex": "a"}, "ignore_eos": True}, "ignore_eos"),
    ],
)
def test_bad_input_is_named_and_harms_nothing(stub, prompt, fields, cause):
    with pytest.raises(grpc.RpcError, match=cause) as refusal:
        generate(stub, prompt, **fields)
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert generate(stub, [1], max_tokens=1).finish_reason


def test_a_context_longer_than_the_models_stops_start_up(tiny_model):
    result = run_tercet("inference", tiny_model, "--context-tokens", 5000, "--port", free_port())
    assert result.returncode != 0
    assert "5,000" in result.stderr and "2,048" in result.stderr
    assert "Traceback" not in result.stderr
