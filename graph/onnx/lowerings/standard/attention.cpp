#include <cmath>

#include <tickgraph/graph/compositions/attention.h>
#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/movement/layout.h>

namespace tickgraph::onnx_import {
namespace {

/// Applies `function` unless x has its heads split already.
Term if_rank_3(Term x, Term value, const std::function<Term(Term)>& function) {
  return either(equal(rank(x), 3), [&] { return Terms{function(value)}; }, [&] { return Terms{value}; })[0];
}

/// As something to add to the scores. Keys past the mask's end are hidden.
Term additive_mask(const Call& call, Term mask, Term scores) {
  const Term bias = call.known_type(mask) == DataType::Bool ? mask_of(mask, scores) : cast_like(mask, scores);
  const Term amounts = Ints{0, dim(scores, 3) - dim(mask, -1)}.beside(mask);
  return emit(op::Pad{}, {bias, amounts, literal(-INFINITY, scores), call.ints({-1})});
}

/// How many keys to one side of its own position a query sees, or -1 for all.
int64_t window_size(const Call& call, std::string_view side) {
  const int64_t size = call.integer(side, -1);
  if (size < -1) fail(ErrorCode::InvalidModel, "attribute '", side, "' is ", size, ", expected -1 or more");
  return size;
}

/// Which keys their positions let each query see, or nothing if all. The queries follow the past or, in a
/// cache that is filled outside the op, are its last valid entries.
Term keys_in_reach(const Call& call, Term scores, int64_t left, int64_t right) {
  const Term lengths = call.optional(6) ? aligned(call.input(6), scores, 0) : Term();
  Term visible = lengths ? less(positions(scores, 3), lengths) : Term();
  if (left < 0 && right < 0) return visible;
  const Term first = call.optional(4) ? dim(call.input(4), 2) : lengths ? lengths - dim(scores, 2) : Term();
  const Term ahead = positions(scores, 3) - plus(positions(scores, 2), first);
  const auto require = [&](Term condition) { visible = visible ? visible & condition : condition; };
  if (left >= 0) require(less_equal(call.ints({-left}), ahead));
  if (right >= 0) require(less_equal(ahead, call.ints({right})));
  return visible;
}

Terms attention(const Call& call) {
  const auto heads = [&](size_t input, std::string_view attribute) {
    const Term x = call.input(input);
    return call.has(attribute) ? if_rank_3(x, x, [&](Term) { return split_heads(x, call.count(attribute)); })
                               : x;
  };
  const Term keys = appended(call.optional(4), heads(1, "kv_num_heads"));
  const Term values = appended(call.optional(5), heads(2, "kv_num_heads"));
  const Term products = attention_scores(heads(0, "q_num_heads"), keys, call.real("scale", 0), true);
  const Term capped = soft_cap(products, std::max(call.real("softcap", 0), 0.0));

  const int64_t left = window_size(call, "left_window_size");
  const int64_t right = window_size(call, "right_window_size");
  Term mask = call.optional(3) ? additive_mask(call, call.input(3), capped) : Term();
  if (const Term visible = keys_in_reach(call, capped, left, call.flag("is_causal") ? 0 : right))
    mask = plus(mask_of(visible, capped), mask);
  const Term scores = plus(capped, mask);
  const bool may_hide_all = call.optional(3) || call.optional(6) || left >= 0;
  const auto guarded = [&](Term rows) { return may_hide_all ? zero_masked_rows(rows, mask) : rows; };

  const DataType precision = call.data_type("softmax_precision");
  const Term weights = precision == DataType::Undefined ? softmax(scores)
                                                        : cast_like(softmax(cast(scores, precision)), scores);
  Term y = guarded(matmul_per_head(
      weights, call.type(values) == call.type(weights) ? values : cast_like(values, weights), true));
  if (call.has("q_num_heads")) y = if_rank_3(call.input(0), y, merge_heads);
  const int64_t stage = call.integer("qk_matmul_output_mode", 0);
  if (!call.wants(3) || stage < 0 || stage > 3) return {y, keys, values};
  return {y, keys, values, stage == 3 ? guarded(weights) : Terms{products, capped, scores}[stage]};
}

Term flex_attention(const Call& call) {
  const Term queries = call.input(0);
  const DataType precision = call.data_type(
      "softmax_precision", call.type(queries) == DataType::Float64 ? DataType::Float64 : DataType::Float32);
  const auto modified = [&](std::string_view attribute, Term x) {
    if (!call.has(attribute)) return x;
    const Terms outputs = call.inline_graph(attribute, {x});
    if (outputs.size() != 1)
      fail(ErrorCode::InvalidModel, attribute, " has ", outputs.size(), " outputs, expected 1");
    return outputs[0];
  };
  const Term scores = cast(attention_scores(queries, call.input(1), call.real("scale", 0), true), precision);
  const Term weights = modified("prob_mod", softmax(modified("score_mod", scores)));
  return cast_like(matmul_per_head(weights, cast(call.input(2), precision), true), queries);
}

/// The angles are [batch, length, pairs]. Without `num_heads`, a head is as wide as they turn.
Term rotate_heads(const Call& call, Term cos, Term sin) {
  const Term x = call.input(0);
  const auto turn = [&](Term heads, int64_t head_axis) {
    const int64_t pairs = call.integer("rotary_embedding_dim", 0) / 2;
    const auto angles = [&](Term all) {
      return unsqueeze(pairs > 0 ? slice(all, -1, {0}, {pairs}) : all, {head_axis});
    };
    return rotate(heads, angles(cos), angles(sin), call.flag("interleaved"));
  };
  const auto merged = [&] {
    const Term count =
        call.flag("num_heads") ? call.ints({call.count("num_heads")}) : dim(x, 2) / (dim(cos, -1) * 2);
    return Terms{reshape(turn(reshape(x, {shape(x, 0, 2), count, dim(x, 2) / count}), 2), shape(x))};
  };
  return either(equal(rank(x), 3), merged, [&] { return Terms{turn(x, 1)}; })[0];
}

Term rotary_embedding(const Call& call) {
  const auto angles = [&](size_t input) {
    return call.optional(3) ? gather(call.input(input), call.input(3)) : call.input(input);
  };
  const Term cos = angles(1);
  return rotate_heads(call, cos, angles(2));
}

/// Here one position stands for that of the first token.
Term contrib_rotary_embedding(const Call& call) {
  call.accept("is_packed_batching", 0);
  call.accept("scale", 1);
  const Term given = call.input(1);
  const auto counted = [&] { return Terms{reshape(given, {1, 1}) + iota(dim(call.input(0), -2))}; };
  const Term places = either(equal(extent(given), 1), counted, [&] { return Terms{given}; })[0];
  const Term cos = gather(call.input(2), places);
  return rotate_heads(call, cos, gather(call.input(3), places));
}

constexpr ImportRule kAttentionLowerings[] = {
    {"Attention", attention},
    {"RotaryEmbedding", rotary_embedding},
    {"ai.onnx.preview:FlexAttention", flex_attention},
    {"com.microsoft:RotaryEmbedding", contrib_rotary_embedding},
};

}  // namespace

ImportRules attention_lowerings() { return kAttentionLowerings; }

}  // namespace tickgraph::onnx_import
