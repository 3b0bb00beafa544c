#pragma once

#include <tickgraph/graph/generation/sequences.h>

/// The loops that extend sequences. Each stacks the tokens that it gives, so that they can be streamed.
namespace tickgraph::generation {

/// Follows each row with its best token, or with a random one if the temperature is above 0.
Found sample(const Generation& generation, Sequences start);
/// Finds what the beam search of transformers does. Its tokens are known only at its end, and the caches that
/// it gives are those of the prompt.
Found beam_search(const Generation& generation, const Sequences& start);

}  // namespace tickgraph::generation
