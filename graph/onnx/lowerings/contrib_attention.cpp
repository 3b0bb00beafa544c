#include <tickgraph/graph/onnx/lowerings/attention_parts.h>
#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/layout.h>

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

struct Attention {
  Term queries;
  Term keys;
  Term values;
  Term mask;
  Term bias;
};

Term attend(const Call& call, const Attention& parts) {
  if (call.flag("do_rotary")) fail(ErrorCode::Unsupported, "do_rotary");
  if (call.flag("past_present_share_buffer")) fail(ErrorCode::Unsupported, "past_present_share_buffer");
  Term scores = plus(attention_scores(parts.queries, parts.keys, call.real("scale", 0), false), parts.bias);
  if (parts.mask) {
    scores = scores + select(visible_keys(parts.mask, scores), 0,
                             literal(call.real("mask_filter_value", -10000), scores));
  }
  if (call.flag("unidirectional")) scores = hide_future(scores, dim(scores, 3) - dim(scores, 2));
  return merge_heads(matmul(softmax(scores), parts.values));
}

/// `past` and the second output hold keys and values together, as [2, batch, heads, length, size].
Terms attend_projected(const Call& call, Term projected, Term mask, Term past, Term bias) {
  Terms heads = emit(op::Split{-1}, {projected, call.list("qkv_hidden_sizes", SIZE_MAX)}, 3);
  for (Term& part : heads) part = split_heads(part, call.count("num_heads"));
  if (!past && !call.wants(1)) return {attend(call, {heads[0], heads[1], heads[2], mask, bias})};
  const Term present = appended(past, stack({heads[1], heads[2]}, 0));
  return {attend(call, {heads[0], pick(present, 0, 0), pick(present, 0, 1), mask, bias}), present};
}

Terms attention(const Call& call) {
  const Term projected = plus(matmul(call.input(0), call.input(1)), call.optional(2));
  return attend_projected(call, projected, call.optional(3), call.optional(4), call.optional(5));
}

constexpr Lowering kLowerings[] = {
    {"com.microsoft:Attention", attention},
};

}  // namespace

Lowerings contrib_attention_lowerings() { return kLowerings; }

}  // namespace tickgraph::onnx_import
