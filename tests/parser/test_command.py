"""`tercet parse`, and the page that describes it."""

import json
import re
from pathlib import Path

import pytest

from tercet.parser.registry import registry
from tests.processes import run_tercet

PAGE = (Path(__file__).parents[2] / "docs" / "formats.md").read_text()
TOOLS = [{"type": "function", "function": {"name": "now", "parameters": {"type": "object"}}}]
CALL = '<tool_call>{"name": "now", "arguments": {\n"zone": 1.10}}</tool_call>'
NOTHING = {"reasoning": "", "content": "", "tool_calls": [], "invalid_calls": []}


@pytest.mark.parametrize("flags", [(), ("--chunk-size", 3)])
def test_each_line_in_gives_one_line_out(tmp_path, flags):
    (template := tmp_path / "chat.jinja").write_text("Think in [THINK] and [/THINK].")
    records = [
        {"output": "a\u2028b", "tools": None, "prompt": None, "template": None, "finish": None},
        {"output": CALL, "tools": TOOLS, "format": "hermes", "id": "ignored"},
        {"output": CALL[:30], "tools": TOOLS, "format": "hermes", "finish": "length"},
        {"output": "Hm.[/THINK]4", "template": str(template), "prompt": "[THINK]"},
        {"output": ""},
    ]
    lines = "\ufeff" + "\r\n\r\n".join(map(json.dumps, records))
    result = run_tercet("parse", "--jsonl", *flags, stdin=lines)
    assert "1.10" in result.stdout
    assert list(map(json.loads, result.stdout.splitlines())) == [
        NOTHING | {"content": "a\u2028b"},
        NOTHING | {"tool_calls": [{"name": "now", "arguments": {"zone": 1.1}}]},
        NOTHING | {"invalid_calls": [{"raw_text": CALL[:30], "reason": "it was cut off"}]},
        NOTHING | {"reasoning": "Hm.", "content": "4"},
        NOTHING,
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "Line 2 is not valid JSON"),
        ('{"output": 5}', 'Line 2: "output" must be a string'),
        ('{"output": "", "tools": [5]}', "each with a name"),
        ('{"output": "", "template": "absent.jinja"}', "absent.jinja"),
    ],
)
def test_a_bad_line_is_named_after_the_good_ones_are_answered(line, cause):
    result = run_tercet("parse", "--jsonl", stdin='{"output": ""}\n' + line)
    assert (result.returncode != 0, json.loads(result.stdout)) == (True, NOTHING)
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_the_documented_plugin_reads_a_saved_file(tmp_path):
    (plugin := tmp_path / "acme.py").write_text(re.findall(r"```python\n(.*?)```", PAGE, re.S)[0])
    (tools := tmp_path / "tools.json").write_text(json.dumps(TOOLS))
    (output := tmp_path / "reply.txt").write_bytes(b"\xef\xbb\xbfA\r\nB\r\n<do now>{}</do>\r\n")
    result = run_tercet(
        "parse", "--parser-plugin", plugin, "--format", "acme", "--tools", tools, output
    )
    call = {"name": "now", "arguments": {}}
    assert json.loads(result.stdout) == NOTHING | {"content": "A\nB", "tool_calls": [call]}


def test_the_page_lists_every_registered_name():
    rows = re.findall(r"^\| (`.*?) \|", PAGE.partition("## Built-in formats")[2], re.M)
    listed = {name for row in rows for name in re.findall("`(.*?)`", row)}
    assert listed >= {name for names in registry.names().values() for name in names}
