"""What the kernels take on trust about a step. None of this needs a device."""

from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tercet.inference.engine.runtime import Chunk, Draw
from tercet.inference.gpu.layout import PagedLayout, limit_size
from tercet.inference.gpu.provider import Paging
from tests.inference.support import GREEDY

SPARE, ROWS, CONTEXT = 10**6, 32, 3000
MODEL = SimpleNamespace(context_tokens=CONTEXT)
PAGINGS = [Paging("", 256, captured_tokens=128), Paging("", 16, padded_tokens=8192)]

# The start, the length, and how many of its last tokens have a draw.
spans = st.tuples(
    st.sampled_from([0, 15, 511, 512, 2047, CONTEXT - 100]),
    st.sampled_from([1, 1, 1, 2, 5, 40, 100]),
    st.sampled_from([0, 1, 1, 3, 100]),
)


def make_chunks(step, block_tokens):
    """Each token's id tells its sequence and position, and each block's its sequence and place."""
    chunks = []
    for number, (start, length, draw_count) in enumerate(step, 1):
        positions = range(start, start + length)
        blocks = [number * 1000 + at for at in range(-(-positions.stop // block_tokens))]
        draws = [
            Draw(at + 1, GREEDY, known=number) for at in positions[max(0, length - draw_count) :]
        ]
        chunks.append(Chunk([number * 10_000 + at for at in positions], start, blocks, draws))
    return chunks


def runs_of(chunks, paging, chunk_tokens=4096):
    layout = PagedLayout(MODEL, paging, ROWS)
    parts = limit_size(chunks, ROWS, 4096, chunk_tokens)
    return [run for part in parts for run in layout.runs(part, SPARE)]


@given(
    st.lists(spans, min_size=1, max_size=40), st.sampled_from(PAGINGS), st.sampled_from([31, 999])
)
def test_every_token_runs_once_in_order_and_within_the_bounds(step, paging, chunk_tokens):
    chunks = make_chunks(step, paging.block_tokens)
    computed, answered = {number: start for number, (start, *_) in enumerate(step, 1)}, 0
    for run in runs_of(chunks, paging, chunk_tokens):
        feeds = SimpleNamespace(**run.feeds)
        (ids,), firsts = feeds.input_ids, feeds.cumulative_sequence_lengths
        counts, past = np.diff(firsts), feeds.past_sequence_lengths
        most_new, most_keys, least_keys = feeds.attention_metadata
        assert firsts[-1] == len(ids) and 1 <= counts.min() <= counts.max() <= most_new
        assert least_keys <= (past + counts).max() <= most_keys <= CONTEXT
        assert most_keys <= feeds.block_table.shape[1] * paging.block_tokens
        assert len(feeds.logits_indices) <= ROWS
        for first, count, start, blocks in zip(
            firsts, counts, past, feeds.block_table, strict=False
        ):
            number, positions = ids[first] // 10_000, np.arange(start, start + count)
            if not number:
                assert set(blocks) == {SPARE}
                continue
            assert start == computed[number] and count <= chunk_tokens
            computed[number] += count
            assert (ids[first : first + count] == number * 10_000 + positions).all()
            assert (feeds.positions[0, first : first + count] == positions).all()
            used = np.arange(positions[-1] // paging.block_tokens + 1)
            assert (blocks[used] == number * 1000 + used).all()
        draws = [draw for chunk in run.chunks for draw in chunk.draws]
        wanted = [draw.known * 10_000 + draw.position - 1 for draw in draws]
        assert ids[feeds.logits_indices[: len(draws)]].tolist() == wanted
        answered += len(draws)
    assert list(computed.values()) == [chunk.end for chunk in chunks]
    assert answered == sum(len(chunk.draws) for chunk in chunks)


def test_decoding_any_batch_at_any_length_needs_few_captures():
    steps = (
        [(start, 1, 1)] * size for size in range(1, ROWS + 1) for start in range(0, CONTEXT, 250)
    )
    runs = [run for step in steps for run in runs_of(make_chunks(step, 256), PAGINGS[0])]
    assert all(run.replayable for run in runs)
    assert len({run.feeds["block_table"].shape for run in runs}) == 7 * 4


def test_a_kernel_that_pads_gets_a_long_prompt_apart_from_decoding():
    step = [(15, 1, 1)] * 7 + [(0, 100, 1)]
    runs = runs_of(make_chunks(step, 16), PAGINGS[1])
    assert [(len(run.chunks), run.replayable) for run in runs] == [(7, True), (1, False)]
