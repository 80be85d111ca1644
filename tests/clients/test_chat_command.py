"""`tercet chat`, in a pipe and in a terminal."""

import json
import os
import pty
import select
import signal
import subprocess

import pytest
from typer.testing import CliRunner

from tercet.cli.main import app
from tercet.errors import TercetError
from tercet.testing import Script
from tests.gateway.support import TOOLS, call
from tests.processes import TERCET, free_port, run_tercet, wait_until

DIM = "\x1b[2m"


def script(*pieces, **options):
    return Script(pieces, **options).as_prompt()


@pytest.fixture
def environment(keyed_stack, key, tmp_path):
    return {
        "TERCET_GATEWAY_ADDRESS": keyed_stack.address,
        "TERCET_API_KEY": key,
        "XDG_STATE_HOME": str(tmp_path),
    }


@pytest.fixture
def chat(environment):
    return lambda *arguments, stdin=b"": run_tercet(
        "chat", *arguments, stdin=stdin, env=environment
    )


@pytest.fixture
def refusal(environment):
    """Why the command fails. It runs in this process, which saves starting one."""

    def run(*arguments, stdin=b""):
        with pytest.raises(TercetError) as raised:
            CliRunner().invoke(
                app, ["chat", *map(str, arguments)], stdin, environment, catch_exceptions=False
            )
        return str(raised.value)

    return run


@pytest.fixture
def tools(tmp_path):
    """As Notepad saves it."""
    path = tmp_path / "tools.json"
    path.write_text(f"\n{json.dumps(TOOLS, indent=1)}\n\n", encoding="utf-8-sig", newline="\r\n")
    return path


def test_a_pipe_gets_the_plain_answer_and_a_line_for_each_call(chat, tools):
    prompt = script("<think>hm</think>On it.", call("b", '{\n"n": 9007199254740993}'), call("a"))
    result = chat("--tools", tools, prompt)
    answer, *calls = result.stdout.splitlines()
    assert (result.returncode, result.stderr, answer) == (0, "", "On it.")
    assert list(map(json.loads, calls)) == [
        {"name": "b", "arguments": {"n": 9007199254740993}},
        {"name": "a", "arguments": {}},
    ]


def test_a_cut_off_call_is_reported_and_never_printed_as_a_call(chat, tools):
    result = chat("--tools", tools, "--max-tokens", 40, script(call("a", f'{{"s": "{"x" * 99}"}}')))
    assert (result.returncode, result.stdout) == (3, "")
    assert "cut off by --max-tokens" in result.stderr


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("--schema", '{\n"type": "object",\n}', "line 3"),
        ("--schema", "[]", "must hold a JSON Schema"),
        ("--tools", '[{"name": "a"}, {"description": "b"}]', 'tool 2: A tool needs a "name"'),
        ("--tools", '[{"name": "a", "params": {}}]', "has no 'params'"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(refusal, tmp_path, flag, text, message):
    path = tmp_path / "given.json"
    path.write_text(text)
    error = refusal(flag, path, "Hello")
    assert error.startswith(str(path))
    assert message in error


def test_piped_input_is_the_same_message_however_it_was_saved(monkeypatch, tmp_path):
    from tercet.cli.chat import _read_message

    path = tmp_path / "input"
    path.write_bytes("\ufeff\r\n \r\n  é\r\n\r\nb\r\n\r\n".encode())
    with path.open() as piped:
        monkeypatch.setattr("sys.stdin", piped)
        assert _read_message("Sum up:") == "Sum up:\n\n  é\n\nb"


@pytest.mark.parametrize(
    ("stdin", "message"), [(b"\n", "nothing to answer"), (b"\xff", "not UTF-8")]
)
def test_unusable_input_is_explained(refusal, stdin, message):
    assert message in refusal(stdin=stdin)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [(["caf\udce9"], 2, "not UTF-8"), (["--api-key", "é", "Hello"], 1, "printable ASCII")],
)
def test_an_argument_that_cannot_be_sent_is_explained(chat, arguments, status, message):
    result = chat(*arguments)
    assert (result.returncode, "Traceback" in result.stderr) == (status, False)
    assert message in result.stderr


def test_text_is_utf8_whatever_the_locale(environment):
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = run_tercet("chat", f"é {script('世界')}", env=environment | locale)
    assert (result.stdout, result.stderr) == ("世界\n", "")


def test_an_absent_gateway_is_explained(chat):
    address = f"127.0.0.1:{free_port()}"
    result = chat("--gateway-address", address, "Hello")
    assert result.returncode == 1
    assert result.stderr.startswith(f"Error: No gateway answers at {address}.")


class Terminal:
    """A command in a pseudo-terminal of its own, so that Ctrl-C reaches it."""

    def __init__(self, command, environment):
        self._screen, side = pty.openpty()
        self._unread = b""

        def log_in():
            os.login_tty(side)
            # A shell's background job ignores Ctrl-C, and so would its children.
            signal.signal(signal.SIGINT, signal.SIG_DFL)

        self.process = subprocess.Popen(
            command,
            env={**os.environ, **environment, "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"},
            preexec_fn=log_in,  # noqa: PLW1509
        )
        os.close(side)

    def type(self, keys):
        os.write(self._screen, keys.encode())

    def read_through(self, text):
        while text.encode() not in self._unread:
            assert select.select([self._screen], [], [], 60)[0], f"no {text!r} in {self._unread}"
            self._unread += os.read(self._screen, 65536)
        seen, _, self._unread = self._unread.partition(text.encode())
        return seen.decode() + text

    def ask(self, line):
        self.read_through("›")
        self.type(f"{line}\r")


def test_a_conversation_in_a_terminal(environment, tools, engine_cancellations, tmp_path):
    terminal = Terminal([*TERCET, "chat", "--tools", tools], environment)
    try:
        terminal.ask(script("<think>hm</think>", "Red\x1b[31m.", call("a", '{"n": 7}')))
        screen = terminal.read_through("a returns:")
        assert f"{DIM}hm" in screen
        assert r"Red\x1b[31m." in screen, "the model's escape codes stay text"
        assert "→ a " in screen
        terminal.type(f"{script('It is seven.')}\r")
        terminal.read_through("It is seven.")

        terminal.ask(script("Once upon", then="wait"))
        terminal.read_through("Once upon")
        terminal.type("\x03")
        terminal.read_through("Stopped.")
        wait_until(engine_cancellations)

        # The engine plays the last script in the history, which lacks the stopped exchange.
        terminal.ask("Again")
        terminal.read_through("It is seven.")
        terminal.ask("/clear")
        terminal.read_through("forgotten.")
        terminal.ask("\x1b[A\x1b[A")  # up twice, to "Again"
        terminal.read_through("This reply is scripted.")

        terminal.read_through("›")
        terminal.type("\x04")
        assert terminal.process.wait(60) == 0
    finally:
        terminal.process.kill()
    assert (tmp_path / "tercet/chat-history").stat().st_mode & 0o777 == 0o600
