"""When a service is restarted, and when it is given up on."""

import asyncio
import sys
from contextlib import asynccontextmanager

import grpc
import pytest
from structlog.testing import capture_logs

from tercet.errors import SetupError
from tercet.supervisor.child import Child, RestartPolicy
from tests.processes import free_port
from tests.rpc.toy import Stub, order
from tests.shared_data import ROOT

HASTY = RestartPolicy(first_delay_seconds=0.001, max_early_ends=3)
SERVE = "print('tercet:serving', flush=True)"


def script(*lines, policy=HASTY):
    return Child(
        "toy", [sys.executable, "-S", "-c", "\n".join(["import os, time", *lines])], {}, policy
    )


@asynccontextmanager
async def supervised(child):
    task = asyncio.create_task(child.keep_running())
    try:
        await child.has_served.wait()
        yield task
    finally:
        task.cancel()
        await child.stop(0)


async def test_a_failed_first_start_is_not_tried_again_and_gives_the_services_own_words():
    child = script("print('tercet:failed No such model.\\ntercet:failed Try another.')", "exit(1)")
    with capture_logs() as logs, pytest.raises(SetupError, match=r"^No such model.\nTry another.$"):
        await child.keep_running()
    assert not logs


async def test_a_crash_loop_backs_off_and_then_gives_up_naming_the_signal():
    with capture_logs() as logs, pytest.raises(SetupError, match=r"toy .* 3 times .* SIGKILL"):
        await script(SERVE, "os.kill(os.getpid(), 9)").keep_running()
    assert [line["delay"] for line in logs] == [0.002, 0.004]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a real-time signal")
async def test_a_signal_with_no_name_is_given_by_number():
    with pytest.raises(SetupError, match="killed by signal 40"):
        await script("os.kill(os.getpid(), 40)").keep_running()


async def test_a_line_of_any_length_is_passed_on(capsys):
    with pytest.raises(SetupError, match="exited with status 0"):
        await script("print('x' * 200_000)").keep_running()
    assert capsys.readouterr().err == "x" * 200_000 + "\n"


async def test_ends_after_good_service_are_not_a_crash_loop():
    policy = RestartPolicy(first_delay_seconds=0, max_early_ends=2, settled_seconds=0)
    with capture_logs() as logs:
        async with supervised(script(SERVE, policy=policy)) as task:
            while len(logs) < 5:
                assert not task.done()
                await asyncio.sleep(0.01)


async def test_a_slow_load_is_waited_for_but_silence_afterwards_is_not():
    policy = RestartPolicy(max_early_ends=1, silent_seconds=0.1)
    with pytest.raises(SetupError, match="stopped answering"):
        await script("time.sleep(0.5)", SERVE, "time.sleep(600)", policy=policy).keep_running()


async def test_a_service_whose_thread_hangs_ends_itself_and_says_why():
    port = free_port()
    command = [sys.executable, "-m", "tests.rpc.toy", "--port", str(port)]
    policy = RestartPolicy(max_early_ends=1, settled_seconds=600)
    async with (
        supervised(Child("toy", command, {"PYTHONPATH": str(ROOT)}, policy)) as task,
        grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel,
    ):
        await Stub(channel).Encode(order("hang a thread"))
        with pytest.raises(SetupError, match=r"exited with status 1\. The worker hangs"):
            await task
