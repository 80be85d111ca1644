"""A history takes whatever shape its template needs, and nothing in it is lost."""

import re

import pytest

from tercet.errors import InvalidInputError
from tercet.model.template import ChatTemplate
from tercet.tokenizer.chat import ChatRenderer
from tercet.tokenizer.conversation import Conversation, Message, Tool, ToolCall
from tests.tiny_tokenizer import CHAT_TEMPLATE, MARKERS
from tests.tokenizer.rendering import ASK, CALLS, HISTORY, each_message, render


def each_call(body):
    loop = "{% for call in m.tool_calls %}{% set given = call.function.arguments %}"
    return each_message(f"{loop}{body}{{% endfor %}}")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("{% for key, value in given.items() %}{{ key }}={{ value }}{% endfor %}", "n=1"),
        ("{{ given | tojson }}", '{"n": 1}'),
        ("{{ given if given is string else given | tojson }}", '{"n":1}'),
        ("{{ '' + given }}", '{"n":1}'),
        ("{{ given }}", '{"n":1}'),
    ],
)
def test_arguments_suit_the_template_and_keep_their_spacing_where_it_allows(body, expected):
    assert render(each_call(body), HISTORY) == expected


def test_cut_off_arguments_are_replayed_as_text_or_refused_by_name():
    history = [ASK, Message("assistant", tool_calls=[ToolCall("1", "f", '{"n": "Os')])]
    assert render(each_call("{{ given }}"), history) == '{"n": "Os'
    for form in (
        "{{ given | tojson }}",
        "{{ given if given[-1] == '}' else raise_exception('') }}",
    ):
        assert render(each_call(form), history) == r'{"invalid_json": "{\"n\": \"Os"}'


def test_arguments_past_a_limit_are_refused_in_either_form():
    history = [ASK, Message("assistant", tool_calls=[ToolCall("a", "f", "[" * 1000)])]
    for form in ("{{ given }}", "{{ given | tojson }}"):
        with pytest.raises(InvalidInputError, match=r"nesting in messages\[1\].tool_calls\[0\]"):
            render(each_call(form), history)


def test_key_order_and_large_numbers_reach_the_prompt():
    schema = '{"z": 1, "a": 9007199254740993}'
    source = "{{ tools and tools[0].function.parameters | tojson }}"
    assert render(source, [ASK], [Tool("f", None, schema)]) == schema


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (each_message("[{{ m.content }}]"), "[Hi][][2]"),
        (each_message("{% for part in m.content %}[{{ part.text }}]{% endfor %}"), "[Hi][][2]"),
        (each_call("{{ given | tojson if m.content is none }}"), '{"n": 1}'),
        (each_message("{{ m.content + (m.name + '' if m.role == 'tool' else '') }}"), "Hi2f"),
        ("{{ tools | length }}" + each_message("{{ m.content }}"), "0Hi2"),
    ],
    ids=["empty content", "text parts", "null content", "named results", "a list of no tools"],
)
def test_history_takes_the_shape_that_the_template_needs(source, expected):
    assert render(source, HISTORY) == expected


def test_ids_are_shortened_alike_in_call_and_result_for_a_template_that_insists():
    source = each_message(
        "{% for id in m.tool_calls | map(attribute='id') %}"
        "{{ id if id | length == 9 else raise_exception('9') }} {% endfor %}{{ m.tool_call_id }}"
    )
    assert re.fullmatch(r"(\w{9}) \1", render(source, HISTORY))


def test_a_description_is_supplied_only_to_a_template_that_needs_one():
    listing = "{{ tools | tojson }}"
    assert "description" not in render(listing, [ASK], [Tool("f")])
    needy = "{{ '' + tools[0].function.description if tools }}" + listing
    assert '"description": ""' in render(needy, [ASK], [Tool("f")])


def test_a_reply_with_reasoning_content_and_calls_is_accepted_as_history():
    source = each_message(
        "{{ raise_exception('Not both') if m.tool_calls and m.content and m.thinking }}"
        "{{ m.thinking }}{{ m.content }}"
    )
    assert render(source, [ASK, Message("assistant", "On it.", "Hm.", CALLS)]) == "HiHm.\n\nOn it."


def test_the_developer_becomes_the_system_unless_the_template_knows_the_role():
    messages, roles = (
        [Message("developer", "Be kind")],
        each_message("{{ m.role }} {{ m.content }}"),
    )
    assert render(roles, messages) == "system Be kind"
    assert render("{% set known = 'developer' %}" + roles, messages) == "developer Be kind"


def test_reasoning_inside_earlier_content_is_left_for_a_template_that_removes_it():
    source = each_message("{{ m.content.split('</think>')[-1] }}")
    reply = "<think>Hm.</think>Yes"
    assert render(source, [Message("assistant", reply), Message("user", reply)]) == f"Yes{reply}"


def test_tools_calls_and_results_are_spelled_out_where_the_template_would_drop_them():
    source, tools = each_message("[{{ m.role }}]{{ m.content }}"), [Tool("f", "Doubles.")]
    history = [*HISTORY, Message("tool", "3")]
    assert render(source, history, tools) == "[user]Hi[assistant][tool]2[tool]3"
    offer, rest = render(source, history, tools, spell_out_tools=True).split("\n\n")
    assert '{"name": "f", "description": "Doubles.", "parameters": {}}' in offer
    assert rest == (
        'Hi[assistant]{"name": "f", "arguments": {"n":1}}[user]Tool result: 2\nTool result: 3'
    )


def test_a_template_that_shows_tools_and_calls_needs_nothing_spelled_out():
    asked = (CHAT_TEMPLATE, HISTORY, [Tool("f")])
    assert render(*asked, spell_out_tools=True) == render(*asked)


@pytest.mark.parametrize(
    ("on_a_later_rule", "expected"),
    [
        ("[{{ m.content }}]", "[A][B][Hi]"),
        ("{{ raise_exception('The system message must come first.') }}", "[A\n\nB][Hi]"),
        ("", "[A\n\nB][Hi]"),
    ],
    ids=["shown", "refused", "dropped"],
)
def test_opening_rules_are_joined_only_for_a_template_that_takes_one(on_a_later_rule, expected):
    source = each_message(
        "{% if loop.first or m.role != 'system' %}[{{ m.content }}]"
        f"{{% else %}}{on_a_later_rule}{{% endif %}}"
    )
    assert render(source, [Message("system", "A"), Message("developer", "B"), ASK]) == expected


@pytest.mark.parametrize(
    ("shows_rule", "expected"),
    [
        ("true", "[A][Hi][Yes][B][Hi][C]."),
        ("loop.first", "[A\n\nB\n\nC][Hi][Yes][Hi]."),
        ("loop.first or raise_exception('It must come first.')", "[A\n\nB\n\nC][Hi][Yes][Hi]."),
        ("loop.first or loop.previtem.role == 'system'", "[A][B][C][Hi][Yes][Hi]."),
    ],
    ids=["anywhere", "dropped", "refused", "only at the start"],
)
def test_a_later_rule_moves_to_the_start_only_if_it_would_be_lost(shows_rule, expected):
    body = f"{{% if m.role != 'system' or {shows_rule} %}}[{{{{ m.content }}}}]{{% endif %}}"
    a, b, c = (Message("system", text) for text in "ABC")
    renderer = ChatRenderer(ChatTemplate(each_message(body) + "."), MARKERS)
    rendered = renderer.render(Conversation([a, ASK, Message("assistant", "Yes"), b, ASK, c]))
    assert rendered == (expected, "].")


@pytest.mark.parametrize(
    ("last", "expected"),
    [(ASK, "[system A][user Hi][user Hi]"), (Message("tool", "7"), "[user A\n\nHi][tool 7]")],
)
def test_a_rule_joins_the_first_turn_where_it_is_shown_only_before_a_users(last, expected):
    shown = "m.role != 'system' or messages[-1].role == 'user'"
    source = each_message(f"{{% if {shown} %}}[{{{{ m.role }}}} {{{{ m.content }}}}]{{% endif %}}")
    assert render(source, [Message("system", "A"), ASK, last]) == expected


def turns_showing(calls):
    """A template that shows each message, with those of its calls that the Jinja `calls` gives."""
    shown = f"{{% for call in {calls} %}}{{{{ call.function.arguments }}}}{{% endfor %}}"
    return "{{ tools and tools[0].function.name or '' }}" + each_message(
        f"[{{{{ m.content or '' }}}}{shown}]"
    )


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ("m.tool_calls", '[Hi][So{"n":1}{"n":2}][two][one]'),
        (
            "m.tool_calls if tools",
            '[Hi][So\n{"name": "f", "arguments": {"n":1}}\n{"name": "f", "arguments": {"n":2}}]'
            "[Tool result: two\nTool result: one]",
        ),
        ("m.tool_calls if not m.content", '[Hi][So][{"n":1}{"n":2}][two][one]'),
        ("(m.tool_calls or [])[:1]", '[Hi][So{"n":2}][two][{"n":1}][one]'),
    ],
    ids=["always", "only with tools", "only without content", "only the first"],
)
def test_no_earlier_call_is_lost_however_the_template_shows_calls(calls, expected):
    reply = Message("assistant", "So", "", [ToolCall(n, "f", f'{{"n":{n}}}') for n in "12"])
    results = [Message("tool", "two", tool_call_id="2"), Message("tool", "one", tool_call_id="1")]
    assert render(turns_showing(calls), [ASK, reply, *results], spell_out_tools=True) == expected


def test_only_short_ids_are_replaced_for_a_template_that_needs_long_ones():
    source = each_call("{{ call.id if call.id | length >= 9 else raise_exception('9') }} ")
    reply = Message("assistant", tool_calls=[*CALLS, ToolCall("call_0", "f", "{}")])
    assert re.fullmatch(r"call_with_a_long_id \w{9} ", render(source, [ASK, reply]))


@pytest.mark.parametrize(
    ("roles", "expected"),
    [
        (["user", "system", "user"], "[1][0\n\n2]."),
        (["system", "user", "user"], "[0][1][2]."),
        (["system", "system"], "[0\n\n1]."),
    ],
)
def test_turns_that_a_moved_rule_parted_are_joined_and_the_tail_follows_them(roles, expected):
    body = "{% if m.role != 'system' or loop.first %}[{{ m.content }}]{% endif %}"
    renderer = ChatRenderer(ChatTemplate(each_message(body) + "."), MARKERS)
    messages = [Message(role, str(at)) for at, role in enumerate(roles)]
    assert renderer.render(Conversation(messages)) == (expected, "].")
