#include <cmath>

#include <tickgraph/graph/compositions/attention.h>
#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/onnx/lowerings/quantized_parts.h>
#include <tickgraph/graph/ops/movement/cache_update.h>
#include <tickgraph/graph/ops/movement/layout.h>

namespace tickgraph::onnx_import {
namespace {

/// Which keys each query may see. The mask has the ends of the sequences and perhaps then their starts, or a
/// flag for each key, or for each query and key.
Term visible_keys(Term mask, Term scores) {
  const Term batch = dim(scores, 0);
  const auto from_bounds = [&] {
    const Term keys = positions(scores, -1);
    const auto bound = [&](Term first) {
      return aligned(cast(slice(mask, 0, first, first + batch), DataType::Int64), scores, 0);
    };
    const Term inside = less(keys, bound(batch * 0));
    return either(
        equal(dim(mask, 0), batch * 2), [&] { return Terms{inside & less_equal(bound(batch), keys)}; },
        [&] { return Terms{inside}; });
  };
  const auto from_flags = [&] {
    return Terms{less(0, reshape(mask, {dim(mask, 0), 1, extent(mask, 1, -1), dim(mask, -1)}))};
  };
  return either(equal(rank(mask), 1), from_bounds, from_flags)[0];
}

struct AttentionInputs {
  Term queries;
  Term keys;
  Term values;
  Term mask;
  Term bias;
  /// How many of the keys come from the past, if any do.
  Term past_length;
};

/// The queries start where the past ends, however many keys there are. ONNX Runtime hides nothing from the
/// last one, so that a single query sees all of a cache that is passed as the keys.
Term earlier_keys(Term scores, Term past_length) {
  const Term queries = positions(scores, 2);
  const Term last_seen =
      select(less(queries, dim(scores, 2) - 1), plus(queries, past_length), dim(scores, 3));
  return less_equal(positions(scores, 3), last_seen);
}

Term attend(const Call& call, const AttentionInputs& parts) {
  const Term products = attention_scores(parts.queries, parts.keys, call.real("scale", 0), false);
  const double filter = call.real("mask_filter_value", -10000);
  Term mask = parts.bias;
  if (parts.mask) mask = plus(select(visible_keys(parts.mask, products), 0, literal(filter, products)), mask);
  if (call.flag("unidirectional"))
    mask = plus(mask_of(earlier_keys(products, parts.past_length), products), mask);
  const Term y = matmul(softmax(plus(products, mask)), parts.values);
  return merge_heads(parts.bias || (parts.mask && std::isinf(filter)) ? zero_masked_rows(y, mask) : y);
}

/// A present, and the part of it that the queries attend to.
struct Cache {
  Term present;
  Term filled;
  Term past_length;
};

/// With `filled_length`, the past is a buffer of the longest length, of which so many positions are in use.
Cache extended(Term past, Term fresh, Term filled_length) {
  if (!past || !filled_length) {
    const Term present = appended(past, fresh);
    return {present, present, past ? dim(past, -2) : Term()};
  }
  const Term start = reshape(cast(filled_length, DataType::Int64), {1});
  const Term present = emit(op::CacheUpdate{}, {past, fresh, start});
  return {present, slice(present, -2, {0}, start + dim(fresh, -2)), start};
}

/// `past` and the second output hold keys and values together, as [2, batch, heads, length, size].
Terms attend_projected(const Call& call, Term projected, Term mask, Term past, Term bias,
                       Term filled_length) {
  call.accept("do_rotary", 0);
  Terms heads = emit(op::Split{-1}, {projected, call.list("qkv_hidden_sizes", SIZE_MAX)}, 3);
  for (Term& part : heads) part = split_heads(part, call.count("num_heads"));
  if (!past && !call.wants(1)) return {attend(call, {heads[0], heads[1], heads[2], mask, bias})};
  const auto [present, filled, past_length] = extended(past, stack({heads[1], heads[2]}, 0), filled_length);
  return {attend(call, {heads[0], pick(filled, 0, 0), pick(filled, 0, 1), mask, bias, past_length}), present};
}

Terms packed_attention(const Call& call) {
  // This serves only a rotation.
  call.ignore({"rotary_embedding_dim"});
  const bool shares_buffer = call.flag("past_present_share_buffer") && call.optional(4);
  if (!shares_buffer) call.ignore_inputs({6});
  const Term projected = plus(matmul(call.input(0), call.input(1)), call.optional(2));
  return attend_projected(call, projected, call.optional(3), call.optional(4), call.optional(5),
                          shares_buffer ? call.input(6) : Term());
}

Terms quantized_attention(const Call& call) {
  // It has no input that says how much of such a buffer is in use.
  call.accept("past_present_share_buffer", 0);
  const Term product = scaled_matmul({call.input(0), call.input(1), call.optional(6), call.optional(7)},
                                     real(call.input(3)) * real(call.input(4)));
  return attend_projected(call, cast_like(product, call.input(2)) + call.input(2), call.optional(5),
                          call.optional(8), {}, {});
}

/// Keys and values whose heads are split already come from a cache, and have their bias.
Terms multi_head_attention(const Call& call) {
  if (!call.optional(1) || !call.optional(2)) fail(ErrorCode::Unsupported, "packed queries, keys or values");
  if (call.wants(3)) fail(ErrorCode::Unsupported, "the output qk");
  const auto heads = [&](size_t input) {
    Term x = call.input(input);
    if (call.optional(3)) {
      const Term start = dim(call.input(0), 2) * static_cast<double>(input);
      x = x + slice(call.input(3), 0, start, start + dim(x, 2));
    }
    return split_heads(x, call.count("num_heads"));
  };
  const Terms fresh = either(
      equal(rank(call.input(1)), 3), [&] { return Terms{heads(1), heads(2)}; },
      [&] { return Terms{call.input(1), call.input(2)}; });
  const Cache keys = extended(call.optional(6), fresh[0], call.optional(8));
  const Cache values = extended(call.optional(7), fresh[1], call.optional(8));
  return {attend(call, {heads(0), keys.filled, values.filled, call.optional(4), call.optional(5),
                        keys.past_length}),
          keys.present, values.present};
}

/// The queries, keys and values of GroupQueryAttention, which may come packed in its first input.
Terms grouped_heads(const Call& call) {
  const int64_t queries = call.count("num_heads");
  const int64_t keys = call.count("kv_num_heads");
  if (!call.optional(1)) {
    return emit(op::Split{1},
                {split_heads(call.input(0), queries + 2 * keys), call.ints({queries, keys, keys})}, 3);
  }
  return {split_heads(call.input(0), queries), split_heads(call.input(1), keys),
          split_heads(call.input(2), keys)};
}

/// As [batch, 1, length]. A first prompt counts on from the first of them, in every sequence.
Term given_positions(Term ids, Term length, Term is_first_prompt) {
  const Term counted = slice(reshape(ids, extent(ids)), 0, {0}, {1}) + iota(length);
  return select(is_first_prompt, counted, reshape(ids, {dim(ids, 0), 1, extent(ids, 1)}));
}

/// Each sequence has its own length, and is padded on the right. A first prompt starts at position 0.
Terms group_query_attention(const Call& call) {
  for (const char* option : {"qk_output", "sliding_window_cache", "kv_cache_bit_width"})
    call.accept(option, 0);
  for (const char* option : {"k_quant_type", "v_quant_type"}) call.accept(option, "NONE");
  // These serve only the inputs q_norm_weight and k_norm_weight.
  call.ignore({"qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"});
  Terms heads = grouped_heads(call);
  const Term longest = reshape(cast(call.input(6), DataType::Int64), {1});
  const Term lengths = reshape(cast(call.input(5), DataType::Int64), {dim(heads[0], 0), 1, 1, 1}) + 1;
  const Term fresh = dim(heads[0], 2);
  const Term is_first_prompt = equal(longest, fresh);
  const Term starts = select(is_first_prompt, 0, lengths - fresh);
  const Term places = starts + positions(heads[0], 2);
  if (call.flag("do_rotary")) {
    const Term turns =
        call.optional(9) ? given_positions(call.input(9), fresh, is_first_prompt) : squeeze(places, {3});
    const Term cos = gather(call.input(7), turns);
    const Term sin = gather(call.input(8), turns);
    for (const size_t i : {0, 1}) heads[i] = rotate(heads[i], cos, sin, call.flag("rotary_interleaved"));
  } else {
    call.ignore({"rotary_interleaved"});
    call.ignore_inputs({7, 8, 9});
  }
  const auto updated = [&](Term past, Term rows) {
    return emit(op::CacheUpdate{}, {past ? past : slice(rows, 2, {0}, {0}), rows, starts, longest});
  };
  const Term keys = updated(call.optional(3), heads[1]);
  const Term values = updated(call.optional(4), heads[2]);
  const auto used = [&](Term cache) { return slice(cache, 2, {0}, longest); };

  Term scores =
      soft_cap(attention_scores(heads[0], used(keys), call.real("scale", 0), true), call.real("softcap", 0));
  if (call.optional(10)) scores = scores + slice(call.input(10), 3, {0}, longest);
  const Term key_places = positions(scores, 3);
  Term visible = call.flag("causal", true) ? less_equal(key_places, places) : less(key_places, lengths);
  if (const int64_t window = call.integer("local_window_size", -1); window > 0) {
    visible = visible & less(places - call.ints({window}), key_places);
  }
  scores = scores + mask_of(visible, scores);
  const bool is_smooth = call.integer("smooth_softmax", 0) == 1;
  const Term sink = call.optional(11) ? call.input(11) : is_smooth ? literal(0, scores) : Term();
  return {merge_heads(
              matmul_per_head(sink ? softmax_with_sink(scores, sink) : softmax(scores), used(values), true)),
          keys, values};
}

constexpr ImportRule kContribAttentionLowerings[] = {
    {"com.microsoft:Attention", packed_attention},
    {"com.microsoft:GroupQueryAttention", group_query_attention},
    {"com.microsoft:MultiHeadAttention", multi_head_attention},
    {"com.microsoft:QAttention", quantized_attention},
};

}  // namespace

ImportRules contrib_attention_lowerings() { return kContribAttentionLowerings; }

}  // namespace tickgraph::onnx_import
