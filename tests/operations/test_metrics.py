"""The dashboard and the manual name the metrics that a running stack has."""

import json
import re

from tests.probes import assert_calls_a_tool, read_metrics
from tests.shared_data import ROOT

METRIC = re.compile(r"\b(?:tercet|gen_ai|process)_\w+")


def test_a_tool_call_moves_the_metrics_of_all_four_services(stack):
    assert_calls_a_tool(stack.url)
    before = read_metrics(stack.url)
    assert_calls_a_tool(stack.url)
    after = read_metrics(stack.url)
    moved = {key for key in after if after[key] > before.get(key, 0)}
    assert moved >= {
        ("gateway", "gen_ai_server_time_to_first_token_seconds_count"),
        ("gateway", "gen_ai_server_time_per_output_token_seconds_count"),
        ("inference", "tercet_engine_cached_tokens_total"),
        ("inference", "tercet_engine_output_tokens_total"),
        ("tokenizer", "tercet_call_duration_seconds_count"),
        ("parser", "tercet_call_duration_seconds_count"),
    }

    served = {name for _, name in after}
    dashboard = json.loads((ROOT / "deploy/grafana/tercet.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert set(METRIC.findall(" ".join(queries))) <= served
    documented = set(METRIC.findall((ROOT / "docs/operations.md").read_text()))
    assert documented == {
        re.sub("_(bucket|count|sum)$", "", name)
        for name in served
        if not name.startswith(("python", "process"))
    }
