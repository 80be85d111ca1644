"""What the gateway measures about replies, under OpenTelemetry's gen_ai names where they exist."""

from time import perf_counter

from prometheus_client import Counter, Histogram

from tercet.gateway.job import Timings
from tercet.v1.chat_pb2 import Finish
from tercet.v1.common_pb2 import FinishReason
from tercet.wire import short_name

_WAITS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_STEPS = (0.001, 0.0025, 0.005, 0.01, 0.015, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 1, 2.5)

_DURATION = Histogram(
    "gen_ai_server_request_duration_seconds", "From a request to its finish.", buckets=_WAITS
)
_FIRST_TOKEN = Histogram(
    "gen_ai_server_time_to_first_token_seconds",
    "From a request to its first token's arrival at the gateway.",
    buckets=_WAITS,
)
_PER_TOKEN = Histogram(
    "gen_ai_server_time_per_output_token_seconds",
    "A reply's mean time for each token after its first.",
    buckets=_STEPS,
)
_REPLIES = Counter("tercet_replies", "Finished replies.", ["finish_reason"])
_TOKENS = Counter("tercet_usage_tokens", "The tokens of finished replies.", ["kind"])
ABORTED_CALLS = Counter("tercet_aborted_calls", "Tool calls that were cut off or malformed.")


def record_reply(finish: Finish, timings: Timings) -> None:
    usage = finish.usage
    _DURATION.observe(perf_counter() - timings.received_at)
    _FIRST_TOKEN.observe(timings.render + timings.grammar + timings.first_token)
    if usage.output_token_count > 1:
        _PER_TOKEN.observe(
            (timings.generate - timings.first_token) / (usage.output_token_count - 1)
        )
    _REPLIES.labels(short_name(FinishReason.DESCRIPTOR, finish.reason)).inc()
    _TOKENS.labels("prompt").inc(usage.prompt_token_count)
    _TOKENS.labels("cached").inc(usage.cached_token_count)
    _TOKENS.labels("output").inc(usage.output_token_count)
    _TOKENS.labels("reasoning").inc(usage.reasoning_token_count)
