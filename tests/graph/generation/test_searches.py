"""The tokens that each layout and search gives, against NumPy."""

import functools
import itertools

import numpy as np
import pytest
import small_exports
import tickgraph
from small_exports import VOCABULARY, beam_search, configure, greedy, log_softmax, logits_after

LAYOUTS = ["plain", "genai", "merged", "pair"]
ROWS = [[5, 9, 2, 17, 3], [11], [4, 4, 20]]


def padded(rows, on_the_left=False, filler=0):
    width = max(map(len, rows))
    gaps = [[filler] * (width - len(row)) for row in rows]
    return [gap + row if on_the_left else row + gap for gap, row in zip(gaps, rows, strict=True)]


def request_for(layout, rows, on_the_left=False):
    """The inputs, and for each row its prompt and what scores the token after a sequence."""
    mask = padded([[1] * len(row) for row in rows], on_the_left)
    if layout in ("merged", "pair"):
        inputs = {"prompt": [[1]] * len(rows), "input_ids": padded(rows, on_the_left), "attention_mask": mask}
        return inputs, [([1], functools.partial(logits_after, source=row)) for row in rows]
    scores = functools.partial(logits_after, has_positions=layout == "plain")
    inputs = {"prompt": padded(rows, on_the_left, -100), "prompt_mask": mask}
    return inputs if len(rows) > 1 else {"prompt": rows}, [(row, scores) for row in rows]


def generate(session, prompt, count, **options):
    return session.run({"prompt": prompt, "max_new_tokens": count} | options)["tokens"].tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_greedy_tokens(export, layout, device):
    session = tickgraph.Session(export(layout), device)
    for row, count in ((ROWS[0], 40), (ROWS[1], 3), (ROWS[2], 1), (ROWS[0], 0)):
        inputs, [(prompt, scores)] = request_for(layout, [row])
        assert generate(session, count=count, **inputs) == [greedy(scores, prompt, count)]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("on_the_left", [False, True])
def test_unequal_rows_stop_at_different_times(export, layout, on_the_left, device):
    inputs, rows = request_for(layout, ROWS, on_the_left)
    stops = greedy(rows[1][1], rows[1][0], 4)[-2:]
    expected = [greedy(scores, prompt, 30, stops) for prompt, scores in rows]
    assert len(set(map(len, expected))) > 1
    session = tickgraph.Session(export(layout), device)
    assert generate(session, count=30, stop_tokens=stops, **inputs) == padded(expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_beam_search(export, layout, device):
    session = tickgraph.Session(export(layout), device)
    inputs, rows = request_for(layout, ROWS)
    differs_from_greedy = False
    for beams, stop, power in ((3, 7, 1.0), (3, 12, 0.0), (2, 3, 2.0)):
        expected = [beam_search(scores, prompt, 12, beams, stop, power) for prompt, scores in rows]
        options = {"num_beams": beams, "stop_tokens": [stop], "length_penalty": power}
        assert generate(session, count=12, **inputs, **options) == padded(expected)
        differs_from_greedy |= expected != [greedy(scores, prompt, 12, [stop]) for prompt, scores in rows]
    assert differs_from_greedy


def test_generation_ends_with_the_models_positions(export):
    (tokens,) = generate(tickgraph.Session(export("plain")), [ROWS[0]], 10**12)
    assert tokens == greedy(logits_after, ROWS[0], small_exports.POSITIONS - len(ROWS[0]) + 1)


def test_repetition_penalty(export, device):
    def penalized(tokens):
        logits = logits_after(tokens)
        seen = np.isin(np.arange(VOCABULARY), tokens)
        return np.where(seen, np.where(logits < 0, logits * 3, logits / 3), logits)

    expected = [greedy(penalized, row, 15) for row in ROWS]
    assert expected != [greedy(logits_after, row, 15) for row in ROWS]
    inputs, _ = request_for("plain", ROWS)
    session = tickgraph.Session(export("plain"), device)
    assert generate(session, count=15, repetition_penalty=3, **inputs) == expected


def test_forced_and_suppressed_tokens(tmp_path, device):
    languages, task, untimed = [20, 21, 22], 18, 19
    never, not_first = greedy(logits_after, [1, 20, task, untimed], 8)[2:5], list(range(12))

    def restricted(tokens):
        allowed = {1: languages, 2: [task], 3: [untimed]}.get(len(tokens))
        banned = never + (not_first if len(tokens) == 4 else [])
        choices = np.isin(np.arange(VOCABULARY), allowed or banned, invert=not allowed)
        return np.where(choices, logits_after(tokens), -np.inf)

    folder = configure(
        small_exports.plain(tmp_path),
        forced_decoder_ids=[[1, None], [2, task]],
        lang_to_id={f"<|{token}|>": token for token in languages},
        no_timestamps_token_id=untimed,
        suppress_tokens=never,
        begin_suppress_tokens=not_first,
    )
    session = tickgraph.Session(folder, device)
    for prompt in ([1], [1, 20, task, untimed]):
        assert generate(session, [prompt], 12) == [greedy(restricted, prompt, 12)]


def test_stored_limits_on_length_and_repeats(tmp_path):
    stop = greedy(logits_after, ROWS[0], 1)[0]

    def restricted(tokens):
        logits = logits_after(tokens)
        logits[[after for before, after in itertools.pairwise(tokens) if before == tokens[-1]]] = -np.inf
        logits[stop] -= np.inf if len(tokens) < len(ROWS[0]) + 25 else 0
        return logits

    options = {"eos_token_id": stop, "min_new_tokens": 25, "no_repeat_ngram_size": 2}
    session = tickgraph.Session(configure(small_exports.plain(tmp_path), **options))
    assert generate(session, [ROWS[0]], 40) == [greedy(restricted, ROWS[0], 40, [stop])]


def sampled_probabilities(tokens, temperature, top_k=0, top_p=1.0):
    probabilities = np.exp(log_softmax(logits_after(tokens) / temperature))
    order = np.argsort(-probabilities)
    probabilities[order[top_k or VOCABULARY :]] = 0
    likelier = (np.cumsum(probabilities[order]) - probabilities[order]) / probabilities.sum()
    probabilities[order[likelier >= top_p]] = 0
    return probabilities / probabilities.sum()


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 1.0},
        {"temperature": 3.0, "top_k": 5},
        {"temperature": 2.0, "top_p": 0.7},
        {"temperature": 4.0, "top_k": 10, "top_p": 0.6},
        {"temperature": 2.0, "top_k": 1000},
    ],
    ids=str,
)
def test_pairs_of_samples_follow_their_distribution(export, options, device):
    draws, prompt = 20000, ROWS[2]
    first = sampled_probabilities(prompt, **options)
    expected = draws * np.array(
        [first[token] * sampled_probabilities([*prompt, token], **options) for token in range(VOCABULARY)]
    )
    tokens = generate(tickgraph.Session(export("plain"), device), [prompt] * draws, 2, seed=1, **options)
    counts = np.zeros_like(expected)
    np.add.at(counts, tuple(np.transpose(tokens)), 1)
    assert not counts[expected == 0].any()
    common = expected >= 5
    chi_square = ((counts - expected)[common] ** 2 / expected[common]).sum()
    assert chi_square < common.sum() + 4 * np.sqrt(2 * common.sum())


@pytest.mark.also_on_opencl
def test_a_seed_decides_the_samples_on_every_device(export, device):
    sample = functools.partial(generate, prompt=[ROWS[0]], count=30, temperature=3)
    session = tickgraph.Session(export("plain"), device)
    assert sample(session, seed=5) == sample(tickgraph.Session(export("plain"), optimize=False), seed=5)
    assert sample(session, seed=5) != sample(session, seed=6)
    assert sample(session) != sample(session)


def test_stored_sampling_options_are_defaults(export, tmp_path):
    options = {"temperature": 2.5, "top_k": 6, "top_p": 0.9}
    session = tickgraph.Session(configure(small_exports.plain(tmp_path), do_sample=True, **options))
    expected = generate(tickgraph.Session(export("plain")), [ROWS[0]], 30, seed=2, **options)
    assert generate(session, [ROWS[0]], 30, seed=2) == expected
    assert generate(session, [ROWS[0]], 30, temperature=0) == [greedy(logits_after, ROWS[0], 30)]


@pytest.mark.parametrize("layout", ["plain", "genai"])
def test_a_conversation_goes_on_from_its_cache(export, layout, device):
    _, [(_, scores)] = request_for(layout, ROWS[:1])
    session = tickgraph.Session(export(layout), device)
    session.feed_back("next_cache", "cache")
    session.feed_back("next_cached_tokens", "cached_tokens")
    talk = list(ROWS[0])
    for turn in ([6, 7, 8], [], [13]):
        (answer,) = generate(session, [talk], 6)
        assert answer == greedy(scores, talk, 6)
        talk += answer + turn
    talk[3] = 1
    assert generate(session, [talk], 6) == [greedy(scores, talk, 6)]


def test_the_cached_part_of_a_prompt_is_not_read_again(export):
    session = tickgraph.Session(export("plain"))
    wanted = ["next_cache", "next_cached_tokens"]
    cache, tokens = session.run({"prompt": [ROWS[0]], "max_new_tokens": 1}, wanted).values()
    assert tokens.tolist() == [ROWS[0]]
    inputs = {"prompt": [[*ROWS[0], 6, 7]], "max_new_tokens": 1, "cache": cache + 1, "cached_tokens": tokens}
    np.testing.assert_array_equal(session.run(inputs, wanted)["next_cache"][:, : len(ROWS[0])], cache + 1)
