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
/// What to add to the scores so that only these are seen: 0 for them, and minus infinity for the others.
Term mask_of(Term visible, Term scores);
/// The softmax of a query whose additive mask hides every key is NaN. This puts zeros in such rows of x,
/// which holds the weights or the weighted values.
Term zero_masked_rows(Term x, Term mask);
Term softmax(Term scores);
/// A sink is one more score in each row, whose share of the weight goes nowhere. There is one for each head.
Term softmax_with_sink(Term scores, Term sink);

/// Turns pairs of the first `2 * cos.shape[-1]` features by the given angles, which broadcast with x.
Term rotate(Term x, Term cos, Term sin, bool interleaved);

}  // namespace tickgraph::terms
