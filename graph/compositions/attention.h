#pragma once

#include <tickgraph/graph/terms.h>

/// The steps that all attention ops share. Queries, keys and values are [batch, heads, length, size].
namespace tickgraph::terms {

/// From and to [batch, length, heads * size].
Term split_heads(Term x, int64_t heads);
Term merge_heads(Term x);
/// `fresh` after `past`, if there is one.
Term appended(Term past, Term fresh);

/// A product for each head of a. With `grouped`, runs of them share one head of b, which is not copied.
Term matmul_per_head(Term a, Term b, bool grouped);
/// The scaled products, [batch, heads, queries, keys]. A scale of 0 stands for 1 / sqrt(size).
Term attention_scores(Term queries, Term keys, double scale, bool grouped);
/// Keeps scores within the cap, unless that is 0.
Term soft_cap(Term scores, double cap);
/// Adds minus infinity to the other scores.
Term hide_unless(Term visible, Term scores);
/// Hides each key that lies after its query. The first query is at `offset` among the keys.
Term hide_future(Term scores, Term offset);
Term softmax(Term scores);
/// A sink is one more score in each row, whose share of the weight goes nowhere. There is one for each head.
Term softmax_with_sink(Term scores, Term sink);

/// Turns pairs of the first `2 * cos.shape[-1]` features by the given angles, which broadcast with x.
Term rotate(Term x, Term cos, Term sin, bool interleaved);

}  // namespace tickgraph::terms
