#include <bit>

#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/half.h>
#include <tickgraph/graph/ops/math/cumulative.h>
#include <tickgraph/graph/ops/math/random.h>
#include <tickgraph/graph/ops/movement/indexing.h>

namespace tickgraph::onnx_import {
namespace {

Term constant(const Call& call) {
  for (const Attribute& attribute : call.source().attributes) {
    const bool holds_value = attribute.name.starts_with("value") || attribute.name == "sparse_value";
    if (holds_value && call.has(attribute.name)) return call.constant(call.tensor(attribute.name));
  }
  fail(ErrorCode::InvalidModel, "attribute 'value' is missing");
}

Term constant_of_shape(const Call& call) {
  const Tensor value = call.has("value") ? call.tensor("value") : Tensor::scalar(0.0F);
  if (value.elements() != 1)
    fail(ErrorCode::InvalidModel, "attribute 'value' is ", value, ", expected one element");
  return expand(call.constant(value.reshaped({})), call.input(0));
}

/// In the type that the attribute `dtype` names, or else that of the input.
Term typed(const Call& call, Term value) {
  const DataType type = call.data_type("dtype");
  return type == DataType::Undefined ? cast_like(value, call.input(0)) : cast(value, type);
}

Term eye_like(const Call& call) {
  const Term x = call.input(0);
  return typed(call,
               equal(positions(x, 0) + call.constant(Tensor::scalar(call.integer("k", 0))), positions(x, 1)));
}

Term draw(const Call& call, op::Distribution distribution, DataType type, Term sizes) {
  const double seed = call.real("seed", 0);
  const bool whole =
      seed > -0x1p62 && seed < 0x1p62 && static_cast<double>(static_cast<int64_t>(seed)) == seed;
  const int64_t bits = whole ? static_cast<int64_t>(seed) : std::bit_cast<int64_t>(seed);
  // The standard's own tests of Dropout expect NumPy's series for a seed.
  const bool counter_based = call.source().op != "Dropout";
  return emit(op::Random{distribution, type, call.has("seed"), bits, counter_based}, {sizes});
}

template <op::Distribution distribution>
Term random(const Call& call) {
  const Term like = call.optional(0);
  DataType type = call.data_type("dtype");
  if (type == DataType::Undefined) type = like ? call.known_type(like) : DataType::Float32;
  const Term unit = draw(call, distribution, type, like ? shape(like) : call.ints(call.integers("shape")));
  if (distribution == op::Distribution::Normal) return unit * call.real("scale", 1) + call.real("mean", 0);
  return unit * (call.real("high", 1) - call.real("low", 0)) + call.real("low", 0);
}

Term uniform(const Call& call, const Ints& sizes) {
  return draw(call, op::Distribution::Uniform, DataType::Float32, sizes.beside(call.input(0)));
}

Term bernoulli(const Call& call) {
  return typed(call, less(uniform(call, shape(call.input(0))), cast(call.input(0), DataType::Float32)));
}

/// How many of its row's rising `totals` each draw has reached, the last aside. A binary search decides one
/// bit of that in each trip.
Term count_reached(const Call& call, Term totals, Term draws) {
  const Term last = dim(totals, 1) - 1;
  const Term powers = elementwise(ScalarOp::ShiftLeft, 1, iota(call.ints({62})));
  const Term bits = reduce(op::ReduceKind::Sum, cast(less_equal(powers, last), DataType::Int64), {0}, false);
  const Term none = expand(literal(0, last), shape(draws));
  return repeat(call.builder(), bits, {}, {none}, [&](Term trip, const Terms& reached) {
    const Term further = minimum(reached[0] + elementwise(ScalarOp::ShiftLeft, 1, bits - 1 - trip), last);
    const Term total = emit(op::GatherElements{1}, {totals, further - 1});
    return Terms{{}, select(less_equal(total, draws), further, reached[0])};
  })[0];
}

/// A sample's class is the number of running totals that a uniform draw has reached.
Term multinomial(const Call& call) {
  const Term weights = emit(op::Softmax{}, {cast(call.input(0), DataType::Float32)});
  const Term totals = emit(op::Cumulative{}, {weights, call.ints({1})});
  const Term draws =
      uniform(call, {dim(weights, 0), call.integer("sample_size", 1)}) * slice(totals, 1, {-1}, {INT64_MAX});
  return cast(count_reached(call, totals, draws), call.data_type("dtype", DataType::Int32));
}

Terms dropout(const Call& call) {
  const Term x = call.input(0);
  // Only the third input asks for training. Exporters left out `is_test`, so it tells nothing.
  call.ignore({"is_test", "ratio", "seed"});
  call.ignore_inputs({1});
  const auto outputs = [&](Term y, const std::function<Term()>& mask) {
    if (!call.wants(1)) return Terms{y};
    return Terms{y, call.opset() < 10 ? cast_like(mask(), x) : mask()};
  };
  const auto inference = [&] {
    return outputs(x, [&] { return expand(call.constant(Tensor::scalar(true)), shape(x)); });
  };
  const auto training = [&] {
    const Term ratio =
        call.optional(1) ? cast(call.input(1), DataType::Float32) : call.constant(Tensor::scalar(0.5F));
    const Term kept = less_equal(ratio, uniform(call, shape(x)));
    return outputs(select(kept, x * cast_like(1 / (1 - ratio), x), 0), [&] { return kept; });
  };
  return call.optional(2) ? either(call.input(2), training, inference) : inference();
}

/// `stash_type` concerns only 16-bit floats, which the core op works out in Float32.
Term range(const Call& call) {
  const bool in_doubles =
      call.data_type("stash_type") == DataType::Float64 && is_half(call.known_type(call.input(0)));
  if (!in_doubles) return same_as<op::Range>(call);
  const auto bound = [&](size_t input) { return cast(call.input(input), DataType::Float64); };
  return cast_like(emit(op::Range{}, {bound(0), bound(1), bound(2)}), call.input(0));
}

constexpr ImportRule kGeneratorLowerings[] = {
    {"Bernoulli", bernoulli},
    {"Constant", constant},
    {"ConstantOfShape", constant_of_shape},
    {"Dropout", dropout},
    {"EyeLike", eye_like},
    {"Multinomial", multinomial},
    {"RandomNormal", random<op::Distribution::Normal>},
    {"RandomNormalLike", random<op::Distribution::Normal>},
    {"RandomUniform", random<op::Distribution::Uniform>},
    {"RandomUniformLike", random<op::Distribution::Uniform>},
    {"Range", range},
};

}  // namespace

ImportRules generator_lowerings() { return kGeneratorLowerings; }

}  // namespace tickgraph::onnx_import
