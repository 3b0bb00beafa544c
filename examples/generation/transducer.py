"""A transducer's greedy search, as a loop around a model that takes one step.

    transducer.py g2p.onnx WORD...

The model is OpenUtau's for English, from letters to phonemes. Given the letters `src`, the phonemes so far
`tgt` and a place `t`, it predicts a phoneme, or a blank that moves on to the next letter.
"""

import string
import sys

import numpy as np
import tickgraph
from tickgraph import Edge, Trip

BLANK = 2
FIRST_SYMBOL = 4
MOST_PHONEMES = 48
LETTERS = "'-" + string.ascii_lowercase
PHONEMES = (
    "aa ae ah ao aw ay b ch d dh eh er ey f g hh ih iy jh k l m n ng ow oy p r s sh t th uh uw v w y z zh"
)


def greedy_search(step: tickgraph.Model) -> tickgraph.Model:
    graph = tickgraph.Builder("greedy_search")
    letters = graph.input("letters", np.int32, [1, "n"])

    def length(row: Edge) -> Edge:
        return graph.add("ShapeOf", [row], {"start": 1})

    def trip(_number: Edge, carried: list[Edge]) -> Trip:
        place, found = carried
        t = graph.add("Cast", [place], {"to": np.int32})
        symbol = graph.call(step, {"src": letters, "tgt": found, "t": t}, "step")["pred"]
        place, found = graph.if_else(
            symbol.equal(BLANK),
            lambda: [place + 1, found],
            lambda: [
                place,
                graph.add("Concat", [found, graph.add("Reshape", [symbol, [1, 1]])], {"axis": 1}),
            ],
            "is_blank",
        )
        return Trip([place, found], (place < length(letters)) & (length(found) <= MOST_PHONEMES))

    _, found = graph.loop(None, length(letters) > 0, [[0], np.array([[BLANK]], np.int32)], trip, "search")
    graph.output("phonemes", found)
    return graph.finish()


def main(model: str, *words: str) -> None:
    session = tickgraph.Session(greedy_search(tickgraph.Model(model)))
    for word in words:
        letters = [[FIRST_SYMBOL + LETTERS.index(letter) for letter in word.lower()]]
        found = session.run({"letters": letters})["phonemes"][0, 1:]
        counts = next(state.branch_counts for state in session.node_states() if state.name == "is_blank")
        print(f"{word}:", *(PHONEMES.split()[symbol - FIRST_SYMBOL] for symbol in found), end="")
        print(f", with phonemes and blanks {counts}")


if __name__ == "__main__":
    main(*sys.argv[1:])
