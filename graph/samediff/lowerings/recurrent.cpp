#include <tickgraph/graph/ops/layers/recurrent.h>
#include <tickgraph/graph/samediff/lowerings/lowerings.h>

namespace tickgraph::samediff {
namespace {

enum Layout : size_t { kTimeBatch, kBatchTime, kBatchFeatureTime, kOnnx, kLayouts };
enum Directions : size_t { kForward, kBackward, kSummed, kJoined, kSeparate, kDirections };
enum Flag : size_t { kBias, kLengths, kFirstH, kFirstC, kPeepholes, kAllH, kLastH, kLastC };

struct Activation {
  const char* name;
  /// How many it takes from the reals. The others are these.
  size_t parameters = 0;
  double alpha = 0;
  double beta = 0;
};

constexpr Activation kActivations[] = {
    {"Tanh"},          {"Relu"},
    {"Sigmoid"},       {"Affine", 2},
    {"LeakyRelu", 1},  {"ThresholdedRelu", 1},
    {"ScaledTanh", 2}, {"HardSigmoid", 0, 0.2, 0.5},
    {"Elu", 1},        {"Softsign"},
    {"Softplus"},
};

op::Recurrent lstm_op(const Call& call, size_t directions) {
  const bool both = directions >= kSummed;
  op::Recurrent lstm{.direction = both                      ? op::Direction::Both
                                  : directions == kBackward ? op::Direction::Reverse
                                                            : op::Direction::Forward,
                     .cell_clip = call.real(0, 0)};
  if (call.integers(2, 3) == std::vector<int64_t>{2, 0, 0}) return lstm;
  for (int pass = 0; pass < (both ? 2 : 1); ++pass) {
    size_t next = 1;
    for (const size_t argument : {2, 3, 4}) {
      const Activation& activation =
          kActivations[call.choice(argument, std::size(kActivations), "the activation")];
      lstm.activations.emplace_back(activation.name);
      lstm.alphas.push_back(activation.parameters > 0 ? call.real(next++) : activation.alpha);
      lstm.betas.push_back(activation.parameters > 1 ? call.real(next++) : activation.beta);
    }
  }
  return lstm;
}

/// Reorders the equal blocks of the last axis.
Term reordered(Term x, const std::vector<size_t>& order) {
  const Terms blocks = split(x, -1, order.size());
  Terms parts;
  for (const size_t block : order) parts.push_back(blocks[block]);
  return concat(parts, -1);
}

Term from_time_major(Term y, size_t layout) {
  return layout == kBatchTime          ? transpose(y, {1, 0, 2})
         : layout == kBatchFeatureTime ? transpose(y, {1, 2, 0})
                                       : y;
}

/// From [time, direction, batch, hidden].
Term all_hidden(Term y, size_t layout, size_t directions) {
  if (directions == kSeparate) return y;
  if (directions < kSummed) return from_time_major(squeeze(y, {1}), layout);
  const Term forward = pick(y, 1, 0);
  const Term backward = pick(y, 1, 1);
  return from_time_major(directions == kSummed ? forward + backward : concat({forward, backward}, 2), layout);
}

Terms lstm_layer(const Call& call) {
  const size_t layout = call.choice(0, kLayouts, "the layout");
  const size_t directions = call.choice(1, kDirections, "the direction");
  const bool both = directions >= kSummed;
  Term x = call.input(0);
  if (layout == kBatchTime) x = transpose(x, {1, 0, 2});
  if (layout == kBatchFeatureTime) x = transpose(x, {2, 0, 1});

  size_t next = 1;
  const auto take = [&] {
    const Term given = call.like(next++, x);
    return both ? given : unsqueeze(given, {0});
  };
  // SameDiff's gates run input, forget, candidate, output; the core's input, output, forget, candidate.
  const auto gates = [&] { return reordered(take(), {0, 3, 1, 2}); };
  const Term w = swap_axes(gates(), 1, 2);
  const Term r = swap_axes(gates(), 1, 2);
  Term bias = call.flag(kBias) ? gates() : Term();
  if (bias) bias = concat({bias, expand(literal(0, x), shape(bias))}, 1);
  const Term lengths = call.flag(kLengths) ? call.sizes(next++) : Term();
  const Term h = call.flag(kFirstH) ? take() : Term();
  const Term c = call.flag(kFirstC) ? take() : Term();
  const Term peepholes = call.flag(kPeepholes) ? reordered(take(), {0, 2, 1}) : Term();

  const Terms results = emit(lstm_op(call, directions), {x, w, r, bias, lengths, h, c, peepholes}, 3);
  Terms outputs;
  if (call.flag(kAllH)) outputs.push_back(all_hidden(results[0], layout, directions));
  if (call.flag(kLastH)) outputs.push_back(both ? results[1] : squeeze(results[1], {0}));
  if (call.flag(kLastC)) outputs.push_back(both ? results[2] : squeeze(results[2], {0}));
  return outputs;
}

constexpr ImportRule kRecurrentLowerings[] = {{"lstmLayer", lstm_layer}};

}  // namespace

ImportRules recurrent_lowerings() { return kRecurrentLowerings; }

}  // namespace tickgraph::samediff
