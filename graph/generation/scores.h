#pragma once

#include <tickgraph/graph/generation/sequences.h>

/// The rules that change a token's score before one is chosen, in the order of transformers' logits
/// processors.
namespace tickgraph::generation {

/// The first `seen` of the sequences that start with the request's prompt.
Term seen_in_prompt(const Generation& generation);

/// Adds the node that applies the rules to `scores`, [rows, vocabulary], on that trip. The history must hold
/// the latest token, which joins `seen`.
Term adjust_scores(const Generation& generation, Term scores, Term trip, Sequences& sequences);

}  // namespace tickgraph::generation
