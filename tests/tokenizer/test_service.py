"""The service, through its own port, with an empty home folder and no hub."""

import grpc
import psutil
import pytest

from tercet.model.tokenizers.find import find_tokenizer
from tercet.tokenizer import service as limits
from tercet.v1 import common_pb2, tokenizer_pb2_grpc
from tercet.v1 import tokenizer_pb2 as pb
from tests.processes import start_service
from tests.tokenizer import cases
from tests.tokenizer.support import REFERENCES, conversation_of, load, request_of, tiny_model

HELLO, WORLD, END_OF_TEXT = 15496, 995, 50256
USER = {"role": common_pb2.ROLE_USER, "content": "Hi"}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("tiny"), "{{ messages[0].content }}")


@pytest.fixture(scope="module")
def running(tmp_path_factory, tiny):
    home = str(tmp_path_factory.mktemp("home"))
    env = {"HOME": home, "XDG_CACHE_HOME": home, "TERCET_CACHE_DIR": "", "HF_HUB_OFFLINE": "1"}
    extras = ["--extra-tokenizer", "r50k_base", "--extra-tokenizer", tiny]
    with start_service(
        "tokenizer", find_tokenizer(cases.GRANITE).path, *extras, env=env
    ) as service:
        yield service


@pytest.fixture(scope="module")
def stub(running):
    with grpc.insecure_channel(running.address) as channel:
        yield tokenizer_pb2_grpc.TokenizerServiceStub(channel)


def refusal(method, request):
    with pytest.raises(grpc.RpcError) as caught:
        list(method(iter([request]))) if isinstance(request, pb.DecodeStreamRequest) else method(
            request
        )
    return caught.value.code(), caught.value.details()


def test_it_lists_its_tokenizers_with_the_default_first(stub):
    granite, r50k, _ = stub.ListTokenizers(pb.ListTokenizersRequest()).tokenizers
    assert (granite.vocabulary_size, granite.bos_id, granite.eos_ids) == (100352, 100257, [100257])
    assert "documents" in granite.template_options
    assert (r50k.name, r50k.HasField("bos_id"), r50k.template_fingerprint) == (
        "r50k_base",
        False,
        "",
    )


@pytest.mark.parametrize("name", ["r50k_base", "davinci"])
def test_a_batch_encodes_counts_and_decodes(stub, name):
    texts = ["Hello world", "", "<|endoftext|>", cases.CJK * 3000]
    results = stub.Encode(pb.EncodeRequest(tokenizer=name, texts=texts)).results
    counts = stub.CountTokens(pb.CountTokensRequest(tokenizer=name, texts=texts)).token_counts
    assert results[0].ids == [HELLO, WORLD]
    assert END_OF_TEXT not in results[2].ids
    assert counts == [len(result.ids) for result in results]
    assert stub.Decode(pb.DecodeRequest(tokenizer=name, inputs=results)).texts == texts


def test_a_long_text_gives_the_same_ids_as_in_process(stub):
    text = cases.PROSE + cases.CJK
    ids = stub.Encode(pb.EncodeRequest(texts=[text])).results[0].ids
    assert ids == load(cases.GRANITE).vocabulary.encode(text)


def test_markers_are_parsed_or_skipped_on_request(stub):
    request = pb.EncodeRequest(
        tokenizer="r50k_base", texts=["Hello<|endoftext|>"], parse_markers=True
    )
    inputs = stub.Encode(request).results
    assert inputs[0].ids == [HELLO, END_OF_TEXT]
    flags = {"skip_special_tokens": True, "include_pieces": True}
    decoded = stub.Decode(pb.DecodeRequest(tokenizer="r50k_base", inputs=inputs, **flags))
    assert (decoded.texts, decoded.pieces[0].pieces) == (["Hello"], [b"Hello", b"<|endoftext|>"])


def test_a_conversation_becomes_the_reference_ids(stub):
    info = stub.ListTokenizers(pb.ListTokenizersRequest()).tokenizers[0]
    for name, case in (cases.CONVERSATIONS | {"long": cases.long_conversation(0)}).items():
        prompt = stub.RenderChat(request_of(conversation_of(case), include_text=True))
        assert cases.digest(list(prompt.ids)) == REFERENCES[cases.GRANITE][name]
        assert [prompt.text] == stub.Decode(pb.DecodeRequest(inputs=[{"ids": prompt.ids}])).texts
    assert prompt.prompt_tail == "<|end_of_text|>\n<|start_of_role|>assistant<|end_of_role|>"
    assert prompt.vocabulary_fingerprint == info.vocabulary_fingerprint
    assert prompt.template_fingerprint == info.template_fingerprint
    assert not prompt.tools_omitted


def test_it_says_when_a_template_has_no_place_for_tools(stub, tiny):
    request = pb.RenderChatRequest(tokenizer=tiny, messages=[USER], tools=[{"name": "f"}])
    assert stub.RenderChat(request).tools_omitted


def test_a_stream_answers_each_request_and_flushes_at_the_end(stub, tiny):
    requests = [
        pb.DecodeStreamRequest(tokenizer=tiny, context_ids=[65]),
        pb.DecodeStreamRequest(ids=[72, 256, 0xC3]),
        pb.DecodeStreamRequest(ids=[0xA9, *b"a" * 5000, 0xC3]),
    ]
    responses = list(stub.DecodeStream(iter(requests)))
    assert [each.text for each in responses] == ["", "H<|endoftext|>", "é" + "a" * 5000, "\ufffd"]
    assert responses[1].control_spans == [common_pb2.Span(start=1, end=14)]
    assert responses[1].token_ends == [1, 14, 14]


@pytest.mark.parametrize("count", [1, 5000])
def test_a_last_request_gets_the_text_still_held_and_ends_the_stream(stub, tiny, count):
    request = pb.DecodeStreamRequest(tokenizer=tiny, ids=[*b"a" * count, 0xC3], last=True)
    assert [each.text for each in stub.DecodeStream(iter([request]))] == ["a" * count + "\ufffd"]


@pytest.mark.parametrize(
    ("method", "request_", "cause"),
    [
        ("Decode", pb.DecodeRequest(inputs=[{"ids": [100352]}]), "id 100352"),
        ("DecodeStream", pb.DecodeStreamRequest(ids=[-1]), "id -1"),
        ("DecodeStream", pb.DecodeStreamRequest(context_ids=[100352]), "id 100352"),
        ("RenderChat", pb.RenderChatRequest(messages=[{}]), "messages[0] has no role"),
        (
            "RenderChat",
            pb.RenderChatRequest(tokenizer="r50k_base", messages=[USER]),
            "no chat template",
        ),
    ],
)
def test_bad_input_is_invalid_and_names_its_cause(stub, method, request_, cause):
    code, details = refusal(getattr(stub, method), request_)
    assert code == grpc.StatusCode.INVALID_ARGUMENT
    assert cause in details


@pytest.mark.parametrize("name", ["cl100k_base", cases.SMOLLM, "."])
def test_a_request_cannot_load_a_tokenizer(stub, name):
    code, details = refusal(stub.Encode, pb.EncodeRequest(tokenizer=name, texts=["a"]))
    assert code == grpc.StatusCode.NOT_FOUND
    assert "r50k_base" in details


@pytest.mark.parametrize(
    ("method", "limit", "build"),
    [
        ("Encode", limits.MAX_BATCH, lambda n: pb.EncodeRequest(texts=[""] * n)),
        (
            "CountTokens",
            limits.MAX_TEXT_CHARACTERS,
            lambda n: pb.CountTokensRequest(texts=["a" * n]),
        ),
        ("Decode", limits.MAX_BATCH, lambda n: pb.DecodeRequest(inputs=[{}] * n)),
        ("Decode", limits.MAX_IDS, lambda n: pb.DecodeRequest(inputs=[{"ids": [1] * n}])),
        ("DecodeStream", limits.MAX_IDS, lambda n: pb.DecodeStreamRequest(ids=[1] * n)),
        ("RenderChat", limits.MAX_MESSAGES, lambda n: pb.RenderChatRequest(messages=[USER] * n)),
        ("RenderChat", limits.MAX_TOOLS, lambda n: pb.RenderChatRequest(tools=[{}] * n)),
        (
            "RenderChat",
            limits.MAX_TOOL_CALLS,
            lambda n: pb.RenderChatRequest(messages=[USER | {"tool_calls": [{}] * n}]),
        ),
    ],
)
def test_a_limit_is_refused_with_both_numbers(stub, method, limit, build):
    code, details = refusal(getattr(stub, method), build(limit + 1))
    assert code == grpc.StatusCode.INVALID_ARGUMENT
    assert f"{limit + 1:,}, and the limit is {limit:,}" in details


def test_few_ids_cannot_ask_for_too_much_text(stub):
    (spaces,) = stub.Encode(pb.EncodeRequest(texts=[" " * 128])).results[0].ids
    request = pb.DecodeRequest(inputs=[{"ids": [spaces] * 300_000}])
    assert "bytes of decoded text: 38,400,000" in refusal(stub.Decode, request)[1]


def test_it_holds_no_connection_but_its_callers(running):
    connections = psutil.Process(running.process.pid).net_connections()
    assert {connection.laddr.port for connection in connections} == {running.port}
