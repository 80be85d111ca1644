"""Where reasoning starts and ends."""

from dataclasses import replace

import pytest

from tests.parser.reading import NO_MODEL, Result, new_parser, read, result_of

CALL = '<tool_call>{"name": "now"}</tool_call>'
HEADER = "<|im_start|>assistant"
WITH_HEADER = replace(NO_MODEL.resolve("hermes").format, turn_start=HEADER)


@pytest.mark.parametrize("format", ["hermes", WITH_HEADER], ids=["no header", "header"])
class TestThePromptDecides:
    def test_an_open_block_starts_in_reasoning(self, format):
        for text in ("hm</think>4", "<think>hm</think>4"):
            result = read(format, text, prompt_tail=f"{HEADER}\n<think>\n")
            assert result == Result("4", reasoning="hm")

    def test_a_closed_block_starts_in_the_answer(self, format):
        assert read(format, "4", prompt_tail=f"{HEADER}\n<think>\n\n</think>\n\n") == Result("4")

    def test_a_marker_typed_by_the_user_has_no_say(self, format):
        assert read(format, "4", prompt_tail=f"Say <think><|im_end|>\n{HEADER}\n") == Result("4")

    def test_a_prefilled_call_opener_is_continued(self, format):
        result = read(format, '{"name": "now"}</tool_call>', prompt_tail=f"{HEADER}<tool_call>\n")
        assert result == Result(calls=[("now", {})])


def test_a_continued_message_goes_on_where_it_stopped():
    thinking = read(WITH_HEADER, " on</think>4", prompt_tail=f"{HEADER}\n<think>So")
    assert thinking == Result("4", reasoning=" on")
    answering = read(WITH_HEADER, " <think> tag", prompt_tail=f"{HEADER}\nUse a")
    assert answering == Result(" <think> tag")
    assert read(WITH_HEADER, CALL, prompt_tail=f"{HEADER}\nOn it.") == Result(calls=[("now", {})])


def test_reasoning_that_is_cut_off_stays_reasoning():
    assert read("hermes", "<think>hm</thi", cut_off=True) == Result(reasoning="hm</thi")


def test_markers_later_in_the_answer_are_text():
    result = read("hermes", "<think>hm</think>A </think> or <think>.")
    assert result == Result("A </think> or <think>.", reasoning="hm")


def test_a_call_in_closed_reasoning_is_reasoning():
    result = read("hermes", f"<think>maybe {CALL}</think>No.")
    assert result == Result("No.", reasoning=f"maybe {CALL}")


def test_a_call_ends_reasoning_that_the_model_forgot_to_close():
    result = read("hermes", f"<think>A <tool_call> then.\n{CALL}\n{CALL}")
    assert result == Result("", [("now", {})] * 2, "A <tool_call> then.")


@pytest.mark.parametrize(
    ("draft", "cut_off"),
    [(CALL, True), (CALL.replace("now", "erase"), False), (CALL.replace("}", ', "a'), False)],
)
def test_only_a_valid_call_and_a_chosen_stop_end_open_reasoning(draft, cut_off):
    result = read("hermes", f"<think>hm {draft}", cut_off=cut_off)
    assert result == Result(reasoning=f"hm {draft}")


def test_only_the_control_token_closes_reasoning():
    parser = new_parser("hermes", control_tokens=frozenset({"<think>", "</think>"}))
    found = parser.feed("<think>say </think> now</think>4", [(0, 7), (23, 31)]) + parser.finish()
    assert result_of(found) == Result("4", reasoning="say </think> now")
