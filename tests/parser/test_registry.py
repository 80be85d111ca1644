"""Names, composition and plugins."""

import pytest

from tercet.errors import InvalidInputError, NotFoundError, SetupError
from tercet.parser.description import CallSyntax, Envelope, Format, JsonArguments, Tagged
from tercet.parser.events import CallEnd, CallStart, Content, Reasoning
from tercet.parser.registry import Registry
from tercet.parser.resolve import Resolver
from tests.parser.reading import Result, new_parser, read, result_of

ACME = Format("acme", (CallSyntax(JsonArguments(), call_open="<do {name}>", call_close="</do>"),))
MODULE = """
from tercet.parser.description import Format, Region
MUSING = Format("musing", reasoning=Region(("((",), ("))",)))
"""


class Bang:
    """Takes each "!" for a call to `now`."""

    def __init__(self, context):
        self.length = self.count = 0

    def feed(self, text, control_spans=None):
        found = []
        for character in text:
            self.length += 1
            if character == "!":
                found.append(CallStart(self.count, str(self.count), "now", self.length))
                found.append(CallEnd(self.count, "{}", self.length))
                self.count += 1
            else:
                found.append(Content(character, self.length))
        return found

    def finish(self, *, cut_off=False):
        return []


class Capitals(Bang):
    """Takes an answer's leading capitals for reasoning."""

    reads_calls, reads_reasoning = False, True

    def feed(self, text, control_spans=None):
        self.length += len(text)
        return [(Reasoning if text.isupper() else Content)(text, self.length)]


@pytest.fixture
def formats():
    return Registry.with_built_ins()


def resolve(formats, tools=None, reasoning=None):
    return Resolver(None, tool_format=tools, reasoning_format=reasoning, formats=formats).resolve()


def test_an_unknown_name_lists_the_known_ones(formats):
    with pytest.raises(NotFoundError, match=r"'hermez'.*granite4.*hermes"):
        formats.find("hermez")


def test_case_and_dashes_do_not_matter(formats):
    assert formats.find("Qwen3-XML") is formats.find("qwen3_coder")


def test_a_name_must_describe_what_it_is_given_for(formats):
    with pytest.raises(InvalidInputError, match="no calls"):
        resolve(formats, tools="deepseek_r1")
    with pytest.raises(InvalidInputError, match="no reasoning"):
        resolve(formats, reasoning="hermes")


def test_one_format_serves_for_both_when_it_can(formats):
    detection = resolve(formats, "seed_oss")
    assert (detection.tool_format, detection.reasoning_format) == ("seed_oss", "seed_oss")


def test_two_formats_are_composed(formats):
    text = "Here is my thought process:Hm.Here is my response:[TOOL_CALLS]now[ARGS]{}"
    assert read(resolve(formats, "mistral", "granite"), text) == Result("", [("now", {})], "Hm.")


def test_a_description_is_registered_under_several_names(formats):
    formats.register(ACME, "acme", "acme2")
    assert read(resolve(formats, "acme2"), "<do now>{}</do>") == Result(calls=[("now", {})])


def test_a_duplicate_is_refused_whole_unless_forced(formats):
    with pytest.raises(SetupError, match="'hermes' is registered already"):
        formats.register(ACME, "acme", "hermes")
    with pytest.raises(NotFoundError):
        formats.find("acme")
    formats.register(ACME, "hermes", force=True)
    assert formats.find("hermes").definition is ACME


def test_a_class_for_calls_is_composed_with_reasoning_and_shares_no_state(formats):
    assert formats.parser("bang")(Bang) is Bang
    detection = resolve(formats, "bang", "qwen3")
    for _ in range(2):
        found = new_parser(detection).feed("<think>Hm!</think>a!")
        assert found[:3] == [Reasoning("Hm!", 10), Content("a", 19), CallStart(0, "0", "now", 20)]


def test_a_class_for_reasoning_is_composed_with_calls(formats):
    formats.register(Capitals, "capitals")
    parser = new_parser(resolve(formats, "pythonic", "capitals"))
    found = parser.feed("HM") + parser.feed("[now()]") + parser.finish()
    assert result_of(found) == Result("", [("now", {})], "HM")


def test_a_lazy_plugin_is_imported_only_when_used(formats, tmp_path, monkeypatch):
    formats.register_lazily("lazy_musing", "MUSING", "musing")
    formats.register_lazily("not_installed", "Parser", "absent")
    resolve(formats, "hermes")
    (tmp_path / "lazy_musing.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    assert read(resolve(formats, reasoning="musing"), "((Hm))4") == Result("4", reasoning="Hm")
    with pytest.raises(SetupError, match="No module named 'not_installed'"):
        resolve(formats, "absent")


def test_an_entry_point_is_registered_under_its_name(formats, tmp_path, monkeypatch):
    (tmp_path / "installed_musing.py").write_text(MODULE)
    (info := tmp_path / "musing-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: musing\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tercet.formats]\nponder = installed_musing:MUSING\n")
    monkeypatch.syspath_prepend(tmp_path)
    formats.load_plugins()
    assert formats.find("ponder").reads_reasoning


def test_only_descriptions_and_parser_classes_are_registered(formats):
    with pytest.raises(SetupError, match="neither a Format nor a class"):
        formats.register(dict, "dict")


@pytest.mark.parametrize(
    ("syntax", "flaw"),
    [
        (CallSyntax(JsonArguments(), call_open="<do>"), "no {name}"),
        (CallSyntax(Tagged("<arg>", "</arg>"), call_open="<do {name}>"), "needs {key}"),
        (CallSyntax(Envelope()), "no opener"),
    ],
)
def test_a_description_that_could_never_match_is_refused(formats, syntax, flaw):
    with pytest.raises(SetupError, match=flaw):
        formats.register(Format("flawed", (syntax,)))
