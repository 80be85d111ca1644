"""Batching, prefix reuse, preemption, forced tokens and drafts never change a result."""

import random
from collections import Counter, defaultdict
from unittest.mock import Mock

import pytest

from tercet.constraints.kinds import Choices, JsonSchema, Regex
from tercet.inference.engine.request import Finish, Origin, Request
from tercet.inference.engine.runtime import StepCosts
from tercet.inference.engine.sampling import Sampling
from tercet.inference.engine.scheduler import Scheduler
from tercet.inference.engine.sequence import Sequence
from tests.inference.toy_runtime import ToyRuntime, one_token_at_a_time
from tests.tiny_tokenizer import EOS_ID

GREEDY = Sampling(temperature=0)
CONSTRAINTS = [
    Regex(r"(the (red|blue) one, ){1,4}end"),
    Choices(("only this",)),
    JsonSchema(
        '{"type": "object", "required": ["name", "count"], "additionalProperties": false,'
        '"properties": {"name": {"type": "string", "maxLength": 6}, "count": {"enum": [1, 20]}}}'
    ),
]


class Bench:
    """Steps a scheduler by hand, as the engine's thread does."""

    def __init__(self, drafts=True, **info):
        self.runtime = ToyRuntime(**info)
        self.scheduler = Scheduler(self.runtime.info, drafts=drafts)
        self.outputs = defaultdict(list)

    @property
    def live(self):
        return [*self.scheduler.running, *self.scheduler.waiting]

    def add(self, request):
        sequence = Sequence(request)
        self.scheduler.add(sequence)
        self._collect()
        return sequence

    def step(self):
        batch = self.scheduler.schedule()
        results = self.runtime.step(list(batch.values()))
        for (sequence, chunk), picks in zip(batch.items(), results, strict=True):
            self.scheduler.complete(sequence, chunk, picks)
        self._collect()

    def finish(self):
        for _ in range(5000):
            if not self.live:
                return
            self.step()
        pytest.fail("the scheduler is stuck")

    def run(self, request):
        sequence = self.add(request)
        self.finish()
        return self.outputs[sequence]

    def _collect(self):
        for sequence in self.live:
            if output := sequence.take_output():
                self.outputs[sequence].append(output)
                if output.finish:
                    self.scheduler.remove(sequence)


def joined(outputs, name):
    return [item for output in outputs for item in getattr(output, name)]


def random_request(rng, compiler, eos_ids):
    stem = [rng.choice([1, 2])] * rng.choice([0, 9, 50])
    sampling = Sampling(
        temperature=rng.choice([0, 0.7, 1.5]),
        top_p=rng.choice([1, 0.9]),
        repetition_penalty=rng.choice([1, 1, 1.1]),
        frequency_penalty=rng.choice([0, 0, 0.2]),
        seed=rng.randrange(100),
    )
    return Request(
        prompt=stem + rng.choices(range(40, 44), k=rng.randint(1, 40)),
        max_tokens=rng.choice([0, 1, 7, 60]),
        sampling=sampling,
        stop_ids=eos_ids,
        matcher=compiler.compile(rng.choice(CONSTRAINTS)) if rng.random() < 0.4 else None,
        logprob_count=rng.choice([None, None, 0, 3]),
        prompt_logprob_count=rng.choice([None, None, None, 2]),
        cache_salt=rng.choice(["", "", "other"]),
    )


@pytest.mark.parametrize("seed", range(16))
def test_any_load_gives_what_one_token_at_a_time_gives(seed, compiler, vocabulary):
    rng = random.Random(seed)
    bench = Bench(block_count=rng.choice([38, 60, 400]), drafts=seed % 4 > 0)
    expected = {}
    for _ in range(25):
        request = random_request(rng, compiler, vocabulary.eos_ids)
        wanted = one_token_at_a_time(request)
        expected[bench.add(request)] = wanted
        for _ in range(rng.randrange(4)):
            bench.step()
        if bench.live and rng.random() < 0.15:
            bench.scheduler.remove(cancelled := rng.choice(bench.live))
            del expected[cancelled]
        for sequence in bench.live:
            sequence.paused = rng.random() < 0.1
    for sequence in bench.live:
        sequence.paused = False
    bench.finish()
    for sequence, wanted in expected.items():
        outputs = bench.outputs[sequence]
        assert tuple(joined(outputs, n) for n in ("ids", "logprobs", "prompt_logprobs")) == wanted
        assert [output.finish is not None for output in outputs[::-1]].index(True) == 0
        assert outputs[0].cached_tokens <= len(sequence.request.prompt)
    assert bench.scheduler.pool.available == bench.runtime.info.block_count


def test_a_full_store_preempts_the_youngest_and_resumes_it_unchanged():
    bench = Bench(block_count=20, drafts=False)
    requests = [Request([token] * 8, 60, GREEDY) for token in (1, 2)]
    older, younger = map(bench.add, requests)
    bench.step()
    assert bench.scheduler.running == [older, younger]
    while not bench.scheduler.waiting:
        bench.step()
    assert (bench.scheduler.running, list(bench.scheduler.waiting)) == ([older], [younger])
    bench.finish()
    assert joined(bench.outputs[younger], "ids") == one_token_at_a_time(requests[1])[0]


def test_a_request_that_does_not_fit_is_not_looked_up_at_every_step(monkeypatch):
    bench = Bench(block_count=40, drafts=False)
    running = bench.add(Request([1] * 16, 60, GREEDY))
    waiting = bench.add(Request([2] * 150, 1, GREEDY))
    monkeypatch.setattr(
        bench.scheduler.pool, "adopt", adopt := Mock(wraps=bench.scheduler.pool.adopt)
    )
    while not running.done:
        bench.step()
    assert 0 < sum(call.args[0] is waiting.table for call in adopt.call_args_list) <= 2
    bench.finish()
    assert waiting.done


def test_a_prefix_is_reused_only_under_the_same_salt():
    bench, prompt = Bench(), list(range(40))
    salts = ["", "", "other"]
    cold, warm, salted = (bench.run(Request(prompt, 3, GREEDY, cache_salt=s)) for s in salts)
    assert [each[0].cached_tokens for each in (cold, warm, salted)] == [0, 36, 0]
    assert joined(cold, "ids") == joined(warm, "ids")


def test_requests_that_arrive_together_compute_their_prefix_once():
    bench = Bench(drafts=False)
    for last in range(6):
        bench.add(Request([*range(200), last], 1, GREEDY))
    bench.finish()
    assert sum(map(sum, bench.runtime.steps)) < 200 + 6 * 36


def test_a_long_prompt_stalls_neither_a_stream_nor_a_short_prompt():
    bench = Bench(drafts=False)
    stream = bench.add(Request([1], 500, GREEDY))
    long = bench.add(Request([2] * 2000, 1, GREEDY))
    short = bench.add(Request([3] * 60, 1, GREEDY))
    for _ in range(8):
        bench.step()
    assert len(joined(bench.outputs[stream], "ids")) == 8
    assert short.done
    assert 0 < long.computed < 2000


def test_a_stream_of_short_prompts_does_not_starve_a_long_one():
    bench = Bench(drafts=False)
    long = bench.add(Request([2] * 300, 1, GREEDY))
    for token in range(50):
        bench.add(Request([token + 3] * 40, 1, GREEDY))
        bench.step()
    assert long.done


def test_deep_in_a_prompt_the_chunks_shrink():
    bench = Bench(prefill_tokens=256, costs=StepCosts(30, 0.002, 0))
    bench.run(Request([1] * 3000, 1, GREEDY))
    assert (bench.runtime.steps[0], bench.runtime.steps[-2]) == ([256], [37])


@pytest.mark.parametrize("head_start", [2, 3])
def test_a_step_is_never_empty_while_a_sequence_can_run(compiler, head_start):
    bench = Bench(drafts=False, block_count=256, prefill_tokens=128)
    bench.add(Request([9] * 992, 4, GREEDY))
    for _ in range(head_start):
        bench.step()
    bench.add(Request([7] * 20, 500, GREEDY, matcher=compiler.compile(Regex("[xy]z{400}[xy]"))))
    bench.finish()
    assert all(bench.runtime.steps)


def test_forced_tokens_take_no_step_of_their_own(compiler):
    bench = Bench(drafts=False)
    matcher = compiler.compile(Regex("a long forced start, [xy], and a long forced end"))
    outputs = bench.run(Request([1, 2], 100, GREEDY, {EOS_ID}, matcher))
    assert len(bench.runtime.steps) == 1
    assert Counter(joined(outputs, "origins"))[Origin.SAMPLED] == 1
    assert outputs[-1].finish is Finish.STOP


def test_a_limit_inside_forced_text_finishes_with_length(compiler):
    matcher = compiler.compile(Choices(("only this",)))
    (output,) = Bench().run(Request([1], 3, GREEDY, {EOS_ID}, matcher))
    assert (len(output.ids), output.finish) == (3, Finish.LENGTH)


def test_drafts_save_steps_on_repetitive_text():
    bench = Bench()
    outputs = bench.run(Request([1, 2, 3, 4, 5, 6], 200, GREEDY))
    assert len(bench.runtime.steps) < 100
    assert Counter(joined(outputs, "origins"))[Origin.DRAFTED] == 200 - len(bench.runtime.steps)


def test_drafting_all_but_stops_where_it_never_hits():
    bench = Bench()
    bench.run(Request(list(range(250)), 400, Sampling(temperature=50, seed=0)))
    drafted = sum(sizes[0] - 1 for sizes in bench.runtime.steps[-300:])
    assert drafted < 15


def test_earlier_output_is_a_draft_only_under_the_same_salt():
    def steps(bench, salt):
        before = len(bench.runtime.steps)
        bench.run(Request([7], 40, Sampling(temperature=50, seed=0), cache_salt=salt))
        return len(bench.runtime.steps) - before

    bench = Bench()
    first, again, salted = steps(bench, ""), steps(bench, ""), steps(bench, "other")
    assert again < first / 2 < salted
