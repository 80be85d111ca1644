"""Times and scores Tercet through HTTP, gRPC and the CLI, beside other OpenAI-compatible servers.

    python -m benchmarks --peer Ollama=http://127.0.0.1:11434/v1 --chart docs/speed.svg

In each round every server gets the same new jobs, and the order of servers turns round. Each of
Tercet's interfaces gets a stack of its own, so that none finds the other's prompts in a cache.
A ratio is Tercet's speed over HTTP divided by that row's: the median, then the range over rounds.
"""

import argparse
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from benchmarks.serving import chart
from benchmarks.serving.interfaces import CommandLine, Grpc, Http, Question
from benchmarks.serving.workloads import LARGE, WORKLOADS
from tests.processes import DEFAULT_MODEL, start_stack

BASELINE = "Tercet"


class Round(NamedTuple):
    seconds: float
    right: int
    tokens: int


def run_round(server, jobs, clients):
    answers = []

    def ask(question):
        answers.append(answer := server.ask(question))
        return answer

    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        right = sum(pool.map(lambda job: job(ask), jobs))
    tokens = sum(answer.output_tokens or 0 for answer in answers)
    return Round(time.perf_counter() - started, right, tokens)


def ratio(workload, ours, theirs):
    """Servers write different prose, so chat is compared by the token."""
    scale = ours.tokens / theirs.tokens if workload == "chat" and theirs.tokens else 1
    return theirs.seconds / ours.seconds * scale


def compare(servers, workload, clients, args):
    """Print a row for each server, and return each one's speed as a share of the baseline's."""
    names = [n for n in servers if n != "CLI" or (workload != "agent" and clients == 1)]
    count = max(1, max(args.jobs, clients) // (4 if workload in LARGE else 1))
    rounds = {name: [] for name in names}
    for number in range(args.rounds):
        rng = random.Random(f"{args.seed} {workload} {clients} {number}")
        jobs = list(islice(WORKLOADS[workload](rng), count))
        for name in names[:: -1 if number % 2 else 1]:
            rounds[name].append(run_round(servers[name], jobs, clients))
    speeds = {}
    for name, own in rounds.items():
        ratios = [ratio(workload, *pair) for pair in zip(rounds[BASELINE], own, strict=True)]
        seconds, right, tokens = map(sum, zip(*own, strict=True))
        jobs_done = count * args.rounds
        print(
            f"| {workload} | {clients} | {name} | {1000 * seconds / jobs_done:.0f} "
            f"| {f'{tokens / seconds:.0f}' if tokens else ''} | {right}/{jobs_done} "
            f"| {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) |",
            flush=True,
        )
        speeds[name] = 1 / statistics.median(ratios)
    return speeds


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=URL")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--interfaces", nargs="*", choices=["gRPC", "CLI"], default=["gRPC", "CLI"])
    parser.add_argument("--clients", nargs="+", type=int, default=[1, 8])
    parser.add_argument("--jobs", type=int, default=4, help="in a round; at least one a client")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--chart", type=Path, help="where to write an SVG of the peers' speeds")
    args = parser.parse_args()
    peers = {name: Http(url) for name, url in (peer.split("=", 1) for peer in args.peer)}
    with ExitStack() as stacks:
        servers = {BASELINE: Http(f"{stacks.enter_context(start_stack(args.model)).url}/v1")}
        for name in args.interfaces:
            stack = stacks.enter_context(start_stack(args.model))
            servers[name] = {"gRPC": Grpc, "CLI": CommandLine}[name](stack.address)
        servers |= peers
        for server in servers.values():
            server.ask(Question("Hello.", 4))
        print(f"{args.model}, seed {args.seed}\n")
        print("| Work | Clients | Server | ms a job | Tokens a second | Right | Ratio |")
        print("|---" * 7 + "|")
        rows = {}
        for workload, clients in product(args.workloads, args.clients):
            if clients == 1 or not workload.startswith("prefill"):
                speeds = compare(servers, workload, clients, args)
                label = f"{workload}, {clients} client{'s' * (clients > 1)}"
                rows[label] = {name: speeds[name] for name in (BASELINE, *peers)}
    if args.chart:
        args.chart.write_text(chart.draw(rows))


if __name__ == "__main__":
    main()
