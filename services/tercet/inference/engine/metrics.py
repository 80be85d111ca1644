"""What the engine counts, for Prometheus."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

RUNNING = Gauge("tercet_engine_running_requests", "Requests that hold KV blocks.")
WAITING = Gauge("tercet_engine_waiting_requests", "Requests in the queue.")
KV_USED = Gauge("tercet_engine_kv_used_tokens", "KV store held by running requests.")
KV_CAPACITY = Gauge("tercet_engine_kv_capacity_tokens", "The size of the KV store.")
PROMPT_TOKENS = Counter("tercet_engine_prompt_tokens", "Prompt tokens, cached or not.")
CACHED_TOKENS = Counter("tercet_engine_cached_tokens", "Prompt tokens found in the prefix cache.")
OUTPUT_TOKENS = Counter("tercet_engine_output_tokens", "Output tokens, by origin.", ["origin"])
PROPOSED_TOKENS = Counter("tercet_engine_proposed_tokens", "Draft tokens sent to be verified.")
PREEMPTIONS = Counter("tercet_engine_preemptions", "Requests sent back to wait for KV blocks.")
STEP_SECONDS = Histogram("tercet_engine_step_seconds", "The length of a step.", buckets=_SECONDS)
