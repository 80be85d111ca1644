"""ParserService, through its own port."""

import grpc
import psutil
import pytest

from tercet.v1 import common_pb2 as common
from tercet.v1 import parser_pb2 as pb
from tercet.v1.parser_pb2_grpc import ParserServiceStub
from tests.processes import free_port, run_tercet, start_service
from tests.tiny_models import write_model

TOOLS = [
    common.Tool(name="weather", parameters_json='{"properties": {"days": {"type": "integer"}}}')
]
CONTEXT = pb.ParseContext(tools=TOOLS, prompt_tail="<think>")
CALL = '<tool_call>{"name": "weather", "arguments": {"z":1,"days":9007199254740993}}</tool_call>'
OUTPUT = f"Hm 🦀</think>On it.{CALL}<tool_call>oops</tool_call>"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = write_model(tmp_path_factory.mktemp("model"), "llama")
    for weights in folder.glob("*.safetensors"):
        weights.unlink()
    with start_service("parser", folder) as running:
        yield running


@pytest.fixture(scope="module")
def parser(server):
    with grpc.insecure_channel(server.address) as channel:
        yield ParserServiceStub(channel)


def parse(parser, text, context=CONTEXT, finish_reason=None, **output):
    output = pb.OutputText(text=text, **output)
    return parser.Parse(
        pb.ParseRequest(context=context, output=output, finish_reason=finish_reason)
    )


def test_it_runs_without_weights_or_onnx_runtime(server):
    libraries = [each.path for each in psutil.Process(server.process.pid).memory_maps()]
    assert any("grpc" in path for path in libraries)
    assert not any("onnxruntime" in path for path in libraries)


def test_a_whole_output_becomes_a_message(parser):
    reply = parse(parser, OUTPUT)
    assert (reply.message.reasoning, reply.message.content) == ("Hm 🦀", "On it.")
    [call] = reply.message.tool_calls
    assert (call.name, call.arguments_json) == ("weather", '{"z":1,"days":9007199254740993}')
    [invalid] = reply.invalid_calls
    assert invalid.raw_text == "<tool_call>oops</tool_call>"
    assert not invalid.HasField("index")


def test_a_stream_answers_each_message_and_flushes_when_closed(parser):
    requests = [pb.ParseStreamRequest(context=CONTEXT)]
    requests += [pb.ParseStreamRequest(output={"text": each}) for each in OUTPUT + "<tool"]
    responses = list(parser.ParseStream(iter(requests)))
    events = [event for response in responses for event in response.events]
    assert len(responses) == len(requests) + 1
    assert "".join(event.content for event in events) == "On it.<tool"
    fragments = [event.call_arguments.fragment + event.call_end.fragment for event in events]
    assert "".join(fragments) == '{"z":1,"days":9007199254740993}'
    assert (events[2].reasoning, events[2].end_offset) == (" 🦀", 4)


def test_a_stream_with_no_tools_says_when_it_has_nothing_left_to_do(parser):
    requests = [pb.ParseStreamRequest(output={"text": text}) for text in ("<", "3")]
    assert [each.verbatim for each in parser.ParseStream(iter(requests))][:2] == [False, True]


def test_text_passed_on_by_the_caller_gives_no_events_but_counts_in_offsets(parser):
    requests = [
        pb.ParseStreamRequest(context=CONTEXT),
        pb.ParseStreamRequest(passed_text="So", output={"text": ".</think>On"}),
        pb.ParseStreamRequest(passed_text=" it", output={"text": " <"}),
    ]
    opened, answered, held, _ = parser.ParseStream(iter(requests))
    assert [(e.reasoning, e.content, e.end_offset) for e in answered.events] == [
        (".", "", 3),
        ("", "On", 13),
    ]
    assert answered.passage == pb.Passage(until="<")
    assert not (opened.HasField("passage") or held.HasField("passage") or held.events)


def test_the_finish_reason_decides_an_unclosed_call(parser):
    text = "</think>" + CALL.removesuffix("</tool_call>")
    assert parse(parser, text).message.tool_calls
    cut = parse(parser, text, finish_reason=common.FINISH_REASON_LENGTH)
    assert not cut.message.tool_calls
    assert cut.invalid_calls[0].HasField("index")


def test_control_spans_tell_a_marker_from_a_quotation(parser):
    context = pb.ParseContext(tools=TOOLS)
    assert parse(parser, CALL, context, controls_marked=True).message.content == CALL
    spans = [{"start": 0, "end": 11}, {"start": len(CALL) - 12, "end": len(CALL)}]
    assert parse(
        parser, CALL, context, controls_marked=True, control_spans=spans
    ).message.tool_calls


def test_a_request_may_name_another_format(parser):
    reply = parse(parser, "[weather(days=2)]", pb.ParseContext(tools=TOOLS, format="pythonic"))
    assert reply.message.tool_calls[0].arguments_json == '{"days": 2}'


def test_it_says_what_it_detected_and_what_it_knows(parser):
    found = parser.DetectFormat(pb.DetectFormatRequest())
    assert (found.tool_format, found.source) == ("hermes", pb.FORMAT_SOURCE_BUILT_IN)
    assert found.explanation
    assert found.vocabulary_fingerprint
    known = {each.name: each for each in parser.ListFormats(pb.ListFormatsRequest()).formats}
    assert list(known) == sorted(known)
    assert "granite4" in known["hermes"].aliases
    assert (known["think"].tools, known["think"].reasoning) == (False, True)


def test_it_builds_a_grammar_only_when_one_is_needed(parser):
    assert not parser.BuildGrammar(pb.BuildGrammarRequest()).HasField("constraint")
    assert "weather" in parser.BuildGrammar(pb.BuildGrammarRequest(tools=TOOLS)).constraint.lark


def test_a_name_that_the_format_cannot_write_is_refused(parser):
    request = pb.BuildGrammarRequest(tools=[{"name": "two words"}], format="pythonic")
    with pytest.raises(grpc.RpcError, match="cannot write the tool name"):
        parser.BuildGrammar(request)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"context": {"format": "hermez"}}, "known ones are"),
        ({"context": {"tools": [{"name": "f", "parameters_json": "{"}]}}, "not valid JSON"),
        ({"context": {"tools": [{"name": "f", "parameters_json": "[]"}]}}, "must be a JSON object"),
        ({"context": {"tools": [{"name": "f", "parameters_json": "[" * 999}]}}, "limit is 128"),
        ({"context": {"tools": [{"name": "f"}] * 2}}, "a name of its own"),
        ({"context": {"tools": [{"name": "f"}] * 1025}}, "1,025, and the limit is 1,024"),
        ({"context": {"tools": [{"name": "f" * 257}]}}, "257, and the limit is 256"),
        ({"context": {"earlier_call_count": -1}}, "0 or more"),
        ({"output": {"controls_marked": True, "control_spans": [{"end": 1}]}}, "within the text"),
    ],
)
def test_bad_input_is_refused_with_its_cause(parser, request_, cause):
    with pytest.raises(grpc.RpcError) as caught:
        parser.Parse(pb.ParseRequest(**request_))
    assert caught.value.code() in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND)
    assert cause in caught.value.details()


def test_with_a_named_format_it_needs_no_model():
    with (
        start_service("parser", "--tool-format", "glm47") as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        found = ParserServiceStub(channel).DetectFormat(pb.DetectFormatRequest())
    assert (found.source, found.vocabulary_fingerprint) == (pb.FORMAT_SOURCE_NAMED, "")


def test_a_plugin_that_fails_stops_start_up_with_its_cause(tmp_path):
    (plugin := tmp_path / "plugin.py").write_text("1 / 0")
    result = run_tercet("parser", "--parser-plugin", plugin, "--port", free_port())
    assert result.returncode != 0
    assert "plugin.py failed to load: ZeroDivisionError" in result.stderr
    assert "Traceback" not in result.stderr
