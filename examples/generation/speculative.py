"""Speculative decoding: a small model drafts some tokens, and a large one checks them all in one step.

    optimum-cli export onnx --model openai-community/gpt2 gpt2
    optimum-cli export onnx --model distilbert/distilgpt2 distilgpt2
    speculative.py gpt2 distilgpt2 "The history of the bicycle"

The tokens are those that the large model would choose alone. In the profile, the trips of the loop `draft`
are the tokens that were drafted, and the trips of `accept` those that were kept.
"""

import sys
from pathlib import Path

import numpy as np
import tickgraph
from tickgraph import Edge, Trip

DRAFTS = 4
END = 2**62


class Decoder:
    """Calls a step graph, as Optimum exports it."""

    def __init__(self, graph: tickgraph.Builder, model: tickgraph.Model, name: str) -> None:
        self.graph, self.model, self.name = graph, model, name
        self.pasts = [port for port in model.inputs if port.name.startswith("past_key_values")]

    def empty_caches(self) -> list[np.ndarray]:
        shapes = [np.array(port.shape, object) for port in self.pasts]
        return [np.zeros((1, heads, 0, size), np.float32) for _, heads, _, size in shapes]

    def read(self, tokens: Edge, caches: list[Edge], count: int) -> tuple[Edge, list[Edge]]:
        """Reads the tokens that the caches lack. Gives its choices after the last `count`, and the caches."""
        add = self.graph.add
        start, end = add("ShapeOf", [caches[0]], {"start": 2, "end": 3}), add("ShapeOf", [tokens])
        inputs = {
            "input_ids": add("Unsqueeze", [add("Slice", [tokens, start, end]), [0]]),
            "position_ids": add("Unsqueeze", [add("Range", [start, end, 1]), [0]]),
            "attention_mask": add("Expand", [[[1]], end]),
        }
        inputs |= {port.name: cache for port, cache in zip(self.pasts, caches, strict=True)}
        outputs = self.graph.call(self.model, inputs, self.name)
        logits = add("Slice", [add("Squeeze", [outputs["logits"], [0]]), [-count], [END]])
        presents = [outputs[port.name.replace("past_key_values", "present")] for port in self.pasts]
        return add("ArgReduce", [logits], {"axis": 1}), presents


def speculative_decoding(large_model: tickgraph.Model, small_model: tickgraph.Model) -> tickgraph.Model:
    graph = tickgraph.Builder("speculative_decoding")
    add = graph.add
    large, small = Decoder(graph, large_model, "large"), Decoder(graph, small_model, "small")
    prompt = graph.input("prompt", np.int64, ["n"])
    start = add("ShapeOf", [prompt])
    end = start + graph.input("max_new_tokens", np.int64, ())

    def draft(_number: Edge, carried: list[Edge]) -> Trip:
        token, caches = small.read(carried[0], carried[1:], 1)
        return Trip([add("Concat", [carried[0], token]), *caches])

    def one_round(_number: Edge, carried: list[Edge]) -> Trip:
        tokens, large_caches, small_caches = (
            carried[0],
            carried[1 : 1 + len(large.pasts)],
            carried[1 + len(large.pasts) :],
        )
        drafted, *small_caches = graph.loop(DRAFTS, None, [tokens, *small_caches], draft, "draft")
        choices, large_caches = large.read(drafted, large_caches, DRAFTS + 1)

        drafts = add("Concat", [add("Slice", [drafted, [-DRAFTS], [END]]), [-1]])
        agrees = drafts.equal(choices)

        def accept(_number: Edge, carried: list[Edge]) -> Trip:
            accepted = carried[0] + 1
            return Trip([accepted], add("Gather", [agrees, accepted]))

        (accepted,) = graph.loop(None, add("Gather", [agrees, 0]), [[0]], accept, "accept")
        # The large model's own choice after the accepted drafts is the next token, which neither has read.
        known = add("ShapeOf", [tokens]) + accepted
        tokens = add("Concat", [tokens, add("Slice", [choices, [0], accepted + 1])])
        caches = [add("Slice", [cache, [0], known, [2]]) for cache in large_caches + small_caches]
        return Trip([tokens, *caches], known + 1 < end)

    empty_caches = large.empty_caches() + small.empty_caches()
    tokens = graph.loop(None, start < end, [prompt, *empty_caches], one_round, "rounds")[0]
    graph.output("tokens", add("Slice", [tokens, start, end]))
    return graph.finish()


def main(large: str, small: str, text: str) -> None:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(Path(large, "tokenizer.json"))).compile()
    models = [tickgraph.Model(Path(folder, "model.onnx")) for folder in (large, small)]
    session = tickgraph.Session(speculative_decoding(*models), profile=True)
    tokens = session.run({"prompt": tokenizer.encode(text).ids, "max_new_tokens": 60})["tokens"]
    print(text + tokenizer.decode(tokens.tolist()))
    trips = {state.name: state.trips for state in session.node_states()}
    print(f"{trips['accept']} of {trips['draft']} drafts were accepted, in {trips['rounds']} rounds")
    print(session.profile())


if __name__ == "__main__":
    main(*sys.argv[1:])
