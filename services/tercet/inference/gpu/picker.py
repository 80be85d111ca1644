"""Answers draws on the device, with the tokens that `engine.picking` gives on the host."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tercet.errors import TercetError
from tercet.inference.architectures.description import Floats
from tercet.inference.engine.picking import GROUP_TOKENS, NotFiniteError, NothingAllowedError
from tercet.inference.engine.runtime import Draw, Logprobs, Pick
from tercet.inference.gpu import picker_graphs
from tercet.inference.gpu.picker_feeds import (
    Draws,
    adjust_feeds,
    column,
    cut_race_feeds,
    mask_feeds,
    race_feeds,
)
from tercet.inference.gpu.provider import Feeds, Provider, run_options
from tercet.inference.graph.likeliest import NEVER
from tercet.inference.graph.writer import GraphWriter, temporary_graph
from tercet.inference.sessions import ort

Answer = Pick | TercetError

# Top-p nearly always ends among this many tokens. A row where it does not is sorted whole.
_CANDIDATES = 1024


class _Choice(NamedTuple):
    rows: list[int]
    results: Floats  # For each, the token and then the best logit.


class _Stage:
    """One of the picker's graphs. A call queues a run, and its results stay on the device."""

    def __init__(self, provider: Provider, write: Callable[[GraphWriter], None]) -> None:
        with temporary_graph(write) as graph:
            self._session = provider.session(graph)
        self._results = [each.name for each in self._session.get_outputs()]
        self._device = provider.name, provider.device_id
        self._options = run_options()

    def __call__(self, logits: ort.OrtValue, feeds: Feeds) -> list[ort.OrtValue]:
        # A binding that was kept would hold on to memory from the model's session.
        binding = self._session.io_binding()
        binding.bind_ortvalue_input("logits", logits)
        for name, array in feeds.items():
            binding.bind_cpu_input(name, array)
        for name in self._results:
            binding.bind_output(name, *self._device)
        self._session.run_with_iobinding(binding, self._options)
        results: list[ort.OrtValue] = binding.get_outputs()
        return results


class Picker:
    """Serves logits of any width. Only the stages that a step's draws need are run."""

    def __init__(self, provider: Provider) -> None:
        self._read = provider.read
        self._adjust = _Stage(provider, picker_graphs.write_adjust)
        self._mask = _Stage(provider, picker_graphs.write_mask)
        self._summarise = _Stage(provider, picker_graphs.write_summary)
        self._race = _Stage(provider, partial(picker_graphs.write_race, cut=False))
        self._cut_race = _Stage(provider, partial(picker_graphs.write_race, cut=True))
        self._logprobs = _Stage(provider, picker_graphs.write_logprobs)

    def pick(
        self, draws: Sequence[Draw], logits: ort.OrtValue, summary: ort.OrtValue | None = None
    ) -> list[Answer]:
        """Answer each draw from its row. A model's graph gives its logits' `summary` with them."""
        if summary is None:
            (summary,) = self._summarise(logits, {})
        unknown = {row: draw for row, draw in enumerate(draws) if draw.known is None}
        choices, errors = self._choose(unknown, logits)
        table = self._read(summary)[: len(draws)]
        for rows, results in choices:
            table[rows, :2] = results[:, :2]
        tokens, best, totals = table.T
        # A token's id may be anything in a row that is not finite.
        finite = np.isfinite(totals)
        answers: list[Answer] = [*map(Pick, np.where(finite, tokens, 0).astype(int).tolist())]
        if len(unknown) < len(draws):
            pairs = zip(draws, answers, strict=True)
            answers = [answer if draw.known is None else Pick(draw.known) for draw, answer in pairs]
        errors |= {int(row): NothingAllowedError() for row in (best < NEVER / 2).nonzero()[0]}
        errors |= {int(row): NotFiniteError() for row in (~finite).nonzero()[0]}
        for row, error in errors.items():
            answers[row] = error
        self._add_logprobs(draws, answers, logits)
        return answers

    def _choose(
        self, draws: Draws, logits: ort.OrtValue
    ) -> tuple[list[_Choice], dict[int, TercetError]]:
        """What the summary cannot settle, with later choices to prevail, and grammars' errors."""
        rows, groups, _ = logits.shape()
        width = groups * GROUP_TOKENS
        greedy, plain, cut = _by_kind(draws, width)
        # The device is still running the model, and an upload may wait for it: so these come first.
        adjusting, (masking, errors) = adjust_feeds(draws), mask_feeds(draws, rows, width)
        races = (
            (plain, self._race, race_feeds(plain, width)),
            (cut, self._cut_race, cut_race_feeds(cut, width, _CANDIDATES)),
        )
        for stage, feeds in ((self._adjust, adjusting), (self._mask, masking)):
            if feeds:
                (logits,) = stage(logits, feeds)
        summaries = self._summarise(logits, {}) if greedy and (adjusting or masking) else []
        drawn = [(racers, stage(logits, feeds)[0]) for racers, stage, feeds in races if racers]

        choices = [_Choice(greedy, self._read(results)[greedy]) for results in summaries]
        choices += [_Choice(list(racers), self._read(results)) for racers, results in drawn]
        if cut and (unsure := _unsure(cut, choices[-1], width)):
            (results,) = self._cut_race(logits, cut_race_feeds(unsure, width, width))
            choices.append(_Choice(list(unsure), self._read(results)))
        return choices, errors

    def _add_logprobs(
        self, draws: Sequence[Draw], answers: list[Answer], logits: ort.OrtValue
    ) -> None:
        wanted = [
            (row, answer.token, draw.logprob_count)
            for row, (draw, answer) in enumerate(zip(draws, answers, strict=True))
            if draw.logprob_count is not None and isinstance(answer, Pick)
        ]
        if not wanted:
            return
        rows, tokens, counts = zip(*wanted, strict=True)
        feeds = {
            "rows": np.array(rows, np.int64),
            "tokens": column(tokens, np.int64),
            "candidates": np.array([max(1, *counts)], np.int64),
        }
        results = [self._read(each).tolist() for each in self._logprobs(logits, feeds)]
        for (row, token, count), (own,), ids, logprobs in zip(wanted, *results, strict=True):
            pairs = zip(map(int, ids), logprobs, strict=True)
            ranked = sorted(pairs, key=lambda pair: (-pair[1], pair[0]))[:count]
            answers[row] = Pick(token, Logprobs(token, own, ranked))


def _by_kind(draws: Draws, width: int) -> tuple[list[int], Draws, Draws]:
    """The greedy rows, the draws from all tokens, and those that top-k or top-p cut."""
    greedy, plain, cut = [], {}, {}
    for row, draw in draws.items():
        settings = draw.sampler.settings
        if settings.greedy:
            greedy.append(row)
        elif settings.top_p < 1 or 0 < settings.top_k < width:
            cut[row] = draw
        else:
            plain[row] = draw
    return greedy, plain, cut


def _unsure(cut: Draws, choice: _Choice, width: int) -> Draws:
    """The draws whose candidates fell short of top-p, with no top-k to end among them."""
    short = (choice.rows[at] for at in (choice.results[:, 2] == 0).nonzero()[0])
    return {row: cut[row] for row in short if not 0 < cut[row].sampler.settings.top_k < width}
