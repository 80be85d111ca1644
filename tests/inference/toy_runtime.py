"""A runtime whose KV store holds the tokens themselves, so that any misplaced block shows."""

import zlib
from dataclasses import replace

import numpy as np

from tercet.inference.engine.picking import pick, pick_all
from tercet.inference.engine.runtime import Draw, RuntimeInfo, StepCosts
from tercet.inference.engine.sampling import Sampler

WIDTH = 312
_INFO = RuntimeInfo(
    "toy", "cpu", "float32", "none", WIDTH, 4096, 4, 1024, 16, 8, StepCosts(30, 0, 0)
)


def toy_logits(context):
    """Depends on every token, and likes to repeat an earlier one, so that drafts often hit."""
    random = np.random.default_rng(zlib.crc32(np.array(context).tobytes()))
    logits = random.standard_normal(WIDTH, np.float32)
    if len(context) > 5:
        logits[context[-5]] += 5
    return logits


class ToyRuntime:
    def __init__(self, **changes):
        self.info = replace(_INFO, **changes)
        self.steps = []
        self._store = np.full((self.info.block_count, self.info.block_tokens), -1)

    def step(self, chunks):
        self.steps.append([len(chunk.tokens) for chunk in chunks])
        size = self.info.block_tokens
        for chunk in chunks:
            assert chunk.tokens and len(chunk.blocks) == -(-chunk.end // size)
            for position, token in enumerate(chunk.tokens, chunk.start):
                self._store[chunk.blocks[position // size], position % size] = token
        return [pick_all(chunk, self._rows(chunk)) for chunk in chunks]

    def _rows(self, chunk):
        context = self._store[chunk.blocks].ravel().tolist()
        assert all(chunk.start < draw.position <= chunk.end for draw in chunk.draws)
        return [toy_logits(context[: draw.position]) for draw in chunk.draws]


def one_token_at_a_time(request):
    """The (ids, logprobs, prompt logprobs) that `request` must give, with no engine at all."""
    tokens, sampler = list(request.prompt), Sampler(request.sampling, request.prompt)
    matcher = request.matcher and request.matcher.copy()
    count, logprobs = request.prompt_logprob_count, []
    prompt_logprobs = [
        pick(Draw(at, sampler, known=token, logprob_count=count), toy_logits(tokens[:at])).logprobs
        for at, token in enumerate(tokens[1:] if count is not None else [], 1)
    ]
    while len(tokens) < len(request.prompt) + request.max_tokens:
        draw = Draw(len(tokens), sampler, matcher, logprob_count=request.logprob_count)
        token, scores = pick(draw, toy_logits(tokens))
        if token in request.stop_ids:
            break
        tokens.append(token)
        sampler.count(token)
        logprobs += [scores] if scores else []
        if matcher:
            matcher.advance(token)
    return tokens[len(request.prompt) :], logprobs, prompt_logprobs
