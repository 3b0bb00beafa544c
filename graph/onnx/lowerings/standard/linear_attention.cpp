#include <tickgraph/graph/onnx/lowerings/lowerings.h>

namespace tickgraph::onnx_import {
namespace {

/// From [batch, length, features] to Float32 [length, batch, heads, rows, features / (heads * rows)].
Term per_token(Term x, Term heads, Term rows) {
  const Term tokens = transpose(cast(x, DataType::Float32), {1, 0, 2});
  return reshape(tokens, {shape(tokens, 0, 2), heads, rows, dim(x, 2) / (heads * rows)});
}

/// The inputs as `per_token` gives them, with one head for each state. A state may serve several queries.
struct TokenInputs {
  Term queries;
  Term keys;
  Term values;
  Term decays;
  Term rates;
};

TokenInputs token_inputs(const Call& call) {
  const int64_t query_heads = call.count("q_num_heads");
  const int64_t key_heads = call.count("kv_num_heads");
  const bool shares_keys = call.flag("v_num_heads");
  const int64_t states = shares_keys ? call.count("v_num_heads") : key_heads;
  if (query_heads % key_heads != 0 || states % key_heads != 0 || (shares_keys && query_heads != key_heads)) {
    fail(ErrorCode::InvalidModel, query_heads, " query heads, ", key_heads, " key heads and ", states,
         " value heads do not fit one another");
  }
  const Term one = call.ints({1});
  const Term heads = call.ints({states});
  const auto by_key_head = [&](size_t input, int64_t rows) {
    const Term x = per_token(call.input(input), call.ints({key_heads}), call.ints({rows}));
    return states == key_heads ? x : gather(x, iota(heads) / call.ints({states / key_heads}), 2);
  };
  TokenInputs inputs{by_key_head(0, query_heads / key_heads), by_key_head(1, 1),
                     per_token(call.input(2), heads, one)};

  const size_t rule = call.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const bool decays = rule < 2;
  const bool corrects = rule % 2 == 0;
  if (static_cast<bool>(call.optional(4)) != decays || static_cast<bool>(call.optional(5)) != corrects)
    fail(ErrorCode::InvalidModel,
         "a gated rule alone takes 'decay', a delta rule alone takes 'beta', and each needs it");
  if (decays) inputs.decays = exp(per_token(call.input(4), heads, dim(call.input(4), 2) / heads));
  if (corrects) inputs.rates = per_token(call.input(5), dim(call.input(5), 2), one);
  return inputs;
}

/// A loop over the tokens. Its state is [batch, heads, key size, value size].
Terms linear_attention(const Call& call) {
  const TokenInputs inputs = token_inputs(call);
  const Term past = call.optional(3);
  const Term state_shape =
      Ints{shape(inputs.values, 1, 3), dim(inputs.keys, 4), dim(inputs.values, 4)}.beside(inputs.keys);
  const Term initial = past ? cast(past, DataType::Float32) : expand(literal(0, inputs.keys), state_shape);
  const auto step = [&](Term trip, const Terms& carried) {
    Term state = inputs.decays ? carried[0] * gather(inputs.decays, trip) : carried[0];
    const Term key = gather(inputs.keys, trip);
    Term update = gather(inputs.values, trip);
    if (inputs.rates) update = gather(inputs.rates, trip) * (update - matmul(key, state));
    state = state + swap_axes(key, 2, 3) * update;
    Terms results{{}, state, matmul(gather(inputs.queries, trip), state)};
    if (call.wants(2)) results.push_back(state);
    return results;
  };
  const Term length = dim(inputs.keys, 0);
  const Terms results = repeat(call.builder(), squeeze(length, {0}), {}, {initial}, step);

  const Term rows = reshape(
      results[1], {shape(inputs.queries, 0, 2), extent(inputs.queries, 2, 4) * dim(inputs.values, 4)});
  const double scale = call.real("scale", 0);
  const Term scaled = scale != 0 ? rows * scale : rows / sqrt(cast_like(dim(inputs.keys, 4), rows));
  const auto as_state = [&](Term x) { return cast_like(x, past ? past : call.input(0)); };
  return {cast_like(swap_axes(scaled, 0, 1), call.input(0)), as_state(results[0]),
          call.wants(2) ? as_state(swap_axes(reshape(results[2], {length, state_shape}), 0, 1)) : Term()};
}

constexpr ImportRule kLinearAttentionLowerings[] = {
    {"LinearAttention", linear_attention},
};

}  // namespace

ImportRules linear_attention_lowerings() { return kLinearAttentionLowerings; }

}  // namespace tickgraph::onnx_import
