#include <cmath>

#include <tickgraph/graph/compositions/attention.h>

namespace tickgraph::terms {

Term split_heads(Term x, int64_t heads) {
  return transpose(reshape(x, {shape(x, 0, 2), heads, extent(x, 2) / static_cast<double>(heads)}),
                   {0, 2, 1, 3});
}

Term merge_heads(Term x) {
  return reshape(transpose(x, {0, 2, 1, 3}), {dim(x, 0), dim(x, 2), dim(x, 1) * dim(x, 3)});
}
Term appended(Term past, Term fresh) { return past ? concat({past, fresh}, -2) : fresh; }

Term matmul_per_head(Term a, Term b, bool grouped) {
  if (!grouped) return matmul(a, b);
  const Term rows = reshape(a, {dim(a, 0), dim(b, 1), dim(a, 1) / dim(b, 1) * dim(a, 2), dim(a, 3)});
  return reshape(matmul(rows, b), {shape(a, 0, 3), dim(b, 3)});
}

Term attention_scores(Term queries, Term keys, double scale, bool grouped) {
  const Term products = matmul_per_head(queries, transpose(keys, {0, 1, 3, 2}), grouped);
  if (scale != 0) return times(products, scale);
  return products * cast_like(1 / sqrt(cast(squeeze(dim(queries, 3), {0}), DataType::Float64)), queries);
}

Term soft_cap(Term scores, double cap) { return cap == 0 ? scores : tanh(scores / cap) * cap; }

Term mask_of(Term visible, Term scores) { return select(visible, 0, literal(-INFINITY, scores)); }

Term zero_masked_rows(Term x, Term mask) {
  return select(equal(reduce(op::ReduceKind::Max, mask, {-1}), -INFINITY), 0, x);
}

Term softmax(Term scores) { return emit(op::Softmax{}, {scores}); }

Term softmax_with_sink(Term scores, Term sink) {
  const Term column = expand(aligned(sink, scores, 1), {shape(scores, 0, 3), 1});
  return slice(softmax(concat({scores, column}, 3)), 3, {0}, {-1});
}

Term rotate(Term x, Term cos, Term sin, bool interleaved) {
  const Term half = dim(cos, -1);
  const Term whole = half * 2;
  Terms parts;
  if (interleaved) {
    // Each element is computed in its own place, from itself and the other of its pair.
    const Term pairs = reshape(slice(x, -1, {0}, whole), {shape(x, 0, -1), half, 2});
    // These have a factor for each element, so that they are spread out once and not for each head.
    const auto factors = [&](Term angles, int64_t first_sign) {
      return unsqueeze(angles, {-1}) * cast_like(Ints{first_sign, 1}.beside(x), angles);
    };
    const Term own = pairs * factors(cos, 1);
    parts = {reshape(own + reverse(pairs, -1) * factors(sin, -1), {shape(x, 0, -1), whole})};
  } else {
    const Term first = slice(x, -1, {0}, half);
    const Term second = slice(x, -1, half, whole);
    parts = {first * cos - second * sin, first * sin + second * cos};
  }
  parts.push_back(slice(x, -1, whole, {INT64_MAX}));
  return concat(parts, -1);
}

}  // namespace tickgraph::terms
