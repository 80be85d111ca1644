"""One request's tokens, and how far the model has got through them."""

from tercet.inference.engine.blocks import BlockTable
from tercet.inference.engine.request import Finish, Origin, Output, Request
from tercet.inference.engine.runtime import Draw, Logprobs, Pick
from tercet.inference.engine.sampling import Sampler


class Sequence:
    """Tokens may be known before the model has seen them: the prompt, and what a grammar forces.

    Attributes:
        computed: How many tokens have their keys and values in `table`.
        cached_tokens: How many of the prompt's it never had to compute.
        finish: Why no more tokens will be added. Some may still be waiting for their logprobs.
        past_prompt: The prompt has been through the model once.
        paused: Its reader has fallen behind, so it should hold no resources.
    """

    def __init__(self, request: Request) -> None:
        self.request = request
        self.tokens = list(request.prompt)
        self.table = BlockTable(request.cache_salt)
        self.matcher = request.matcher
        self.sampler = Sampler(request.sampling, request.prompt)
        self.computed = 0
        self.cached_tokens = 0
        self.finish: Finish | None = None
        self.paused = False
        self.past_prompt = False
        self.origins: list[Origin] = []
        self._limit = len(request.prompt) + request.max_tokens
        self._stop_id: int | None = None
        self._logprobs: list[Logprobs] = []
        self._prompt_logprobs: list[Logprobs] = []
        self._reported: int | None = None
        self._settle()

    @property
    def room(self) -> int:
        """How many more tokens it may take."""
        return self._limit - len(self.tokens)

    @property
    def next_position(self) -> int:
        """The first position whose token, or whose logprob, is still wanted."""
        request, prompt_length = self.request, len(self.request.prompt)
        scored = 1 + len(self._prompt_logprobs)
        if request.prompt_logprob_count is not None and scored < prompt_length:
            return scored
        if request.logprob_count is not None:
            return prompt_length + len(self._logprobs)
        return len(self.tokens)

    @property
    def pending(self) -> int:
        """How many known tokens the model has yet to see."""
        return len(self.tokens) - self.computed - (self.finish is not None)

    @property
    def done(self) -> bool:
        return self.finish is not None and self.next_position == len(self.tokens)

    def draws(self, end: int) -> list[Draw]:
        """What to ask of a step that computes the tokens before `end`."""
        request, draws = self.request, []
        for position in range(self.next_position, end + 1):
            in_prompt = position < len(request.prompt)
            count = request.prompt_logprob_count if in_prompt else request.logprob_count
            if position == len(self.tokens):
                draws.append(Draw(position, self.sampler, self.matcher, logprob_count=count))
            elif count is not None:
                known = self.tokens[position]
                draws.append(Draw(position, self.sampler, known=known, logprob_count=count))
        return draws

    def accept(self, pick: Pick, origin: Origin) -> None:
        """Take the pick for `next_position`."""
        position = self.next_position
        if position == len(self.tokens) and pick.token in self.request.stop_ids:
            self.finish, self._stop_id = Finish.STOP, pick.token
            return
        if pick.logprobs:
            in_prompt = position < len(self.request.prompt)
            (self._prompt_logprobs if in_prompt else self._logprobs).append(pick.logprobs)
        if position == len(self.tokens):
            self._append(pick.token, origin)
            self._settle()

    def take_output(self) -> Output | None:
        """What has become final since the last call."""
        first, start = self._reported is None, self._reported or 0
        prompt_length = len(self.request.prompt)
        end = self.next_position - prompt_length
        if not (self.done or (self.past_prompt and end > start)):
            return None
        self._reported = end
        return Output(
            ids=self.tokens[prompt_length + start : prompt_length + end],
            origins=self.origins[start:end],
            logprobs=self._logprobs[start:end],
            prompt_logprobs=self._prompt_logprobs if first else [],
            cached_tokens=self.cached_tokens if first else 0,
            finish=self.finish if self.done else None,
            stop_id=self._stop_id,
        )

    def _append(self, token: int, origin: Origin) -> None:
        self.tokens.append(token)
        self.origins.append(origin)
        self.sampler.count(token)
        if self.matcher:
            self.matcher.advance(token)

    def _settle(self) -> None:
        """Add what the grammar leaves no choice about, and see whether that is the end."""
        if self.matcher:
            for token in self.matcher.forced_tokens()[: self.room]:
                self._append(token, Origin.FORCED)
        if self.matcher and self.matcher.finished:
            self.finish = Finish.STOP
        elif not self.room:
            self.finish = Finish.LENGTH
