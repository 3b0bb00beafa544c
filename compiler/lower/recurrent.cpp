#include <tickgraph/compiler/lower/expand_recurrent.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph {
namespace {

enum Input : size_t { kX, kW, kR, kBias, kLengths, kFirstH, kFirstC, kPeepholes };

bool has_usual_activations(const op::Recurrent& layer) {
  const std::vector<std::string> usual =
      layer.cell == op::Cell::Lstm  ? std::vector<std::string>{"Sigmoid", "Tanh", "Tanh"}
      : layer.cell == op::Cell::Gru ? std::vector<std::string>{"Sigmoid", "Tanh"}
                                    : std::vector<std::string>{"Tanh"};
  for (size_t i = 0; i < layer.activations.size(); ++i) {
    if (layer.activations[i] != usual[i % usual.size()]) return false;
  }
  return true;
}

/// Whether a RecurrentStep alone says all that the cell does.
bool has_usual_cell(const LoweringContext& node, const op::Recurrent& layer) {
  return has_usual_activations(layer) && (layer.cell != op::Cell::Gru || layer.linear_before_reset) &&
         !node.input(kPeepholes) && layer.clip == 0 && layer.cell_clip == 0 && !layer.input_forget;
}

/// The Int64 sequence lengths, checked, or none if every sequence is known to be whole.
View checked_lengths(const LoweringContext& node, const Dim& time) {
  if (!node.input(kLengths)) return {};
  const Operand& given = node.operands[kLengths];
  if ((given.constant.defined() || !given.symbolic.empty()) &&
      std::ranges::all_of(given.dims(), [&](const Dim& length) { return length == time; }))
    return {};
  View lengths = node.emit.temporary(DataType::Int64, given.shape);
  KernelBuilder kernel(node.emit, lengths.shape);
  kernel.store(lengths, kernel.check_forwards(
                            kernel.cast(kernel.load(node.inputs[kLengths]), DataType::Int64), time + 1));
  kernel.emit();
  return lengths;
}

Views lower_recurrent(const LoweringContext& node) {
  const auto& layer = node.attributes<op::Recurrent>();
  if (!node.is_arithmetic()) return {};
  Emitter& emit = node.emit;
  const DataType type = arithmetic_type(node.type());
  const Dim time = node.shape()[0];
  const int64_t directions = node.shape()[1].pin();
  const Dim batch = node.shape()[2];
  const int64_t hidden = node.shape()[3].pin();
  const int64_t width = hidden * op::gate_count(layer.cell);
  const bool splits_bias = layer.cell == op::Cell::Gru && layer.linear_before_reset;

  const View x =
      emit.reshape(emit_cast(emit, node.inputs[kX], type), {time * batch, node.inputs[kX].shape[2]});
  // Directions lie side by side, as the next layer wants them.
  const View y = moved_axis(emit.temporary(type, {time, batch, directions, hidden}), 2, 1);
  const View last_c = emit.temporary(type, {directions, batch, hidden});
  const View lengths = checked_lengths(node, time);
  const bool one_final_row = !lengths && (directions == 1 || time.same(1));
  const View last_h = one_final_row ? selected(y, 0, layer.direction == op::Direction::Forward ? time - 1 : 0)
                                    : emit.temporary(type, last_c.shape);

  Views final_states;
  for (int64_t direction = 0; direction < directions; ++direction) {
    const auto part = [&](Input input, const Dims& shape) {
      if (!node.input(input)) return broadcast(emit.constant(Tensor::zeros(type, {})), shape);
      return emit_cast(emit, selected(node.inputs[input], 0, direction), type);
    };
    const View biases = emit.dense(part(kBias, {2 * width}));
    View state_bias = sliced(biases, 0, width, width);
    RecurrentStep step{
        .cell = layer.cell, .weights = part(kR, {}), .first_h = emit.dense(part(kFirstH, {batch, hidden}))};
    if (splits_bias) {
      step.hidden_bias = sliced(state_bias, 0, 2 * hidden, hidden);
      std::vector<double> outside_reset(width, 0);
      std::fill_n(outside_reset.begin(), 2 * hidden, 1);
      state_bias = emit_map(emit, ScalarOp::Mul, state_bias,
                            emit.constant(converted(Tensor::vector(outside_reset), type)));
    }
    if (layer.cell == op::Cell::Lstm) {
      step.first_c = emit.dense(part(kFirstC, {batch, hidden}));
      step.last_c = selected(last_c, 0, direction);
    }
    MatMulStep projection = plan_linear(emit, x, part(kW, {}));
    projection.epilogue.bias = emit_map(emit, ScalarOp::Add, sliced(biases, 0, 0, width), state_bias);
    step.gates = split_axis(emit_matmul(emit, projection), 0, time, batch);
    step.y = selected(y, 1, direction);
    const bool backwards = direction == 1 || layer.direction == op::Direction::Reverse;
    if (backwards) {
      step.gates = sliced(step.gates, 0, time - 1, time, -1);
      step.y = sliced(step.y, 0, time - 1, time, -1);
    }

    View final_h = selected(step.y, 0, time - 1);
    if (!lengths && has_usual_cell(node, layer) && emit.takes(step)) {
      emit.emit(step);
    } else {
      const View peepholes = node.input(kPeepholes) ? part(kPeepholes, {}) : View{};
      final_h = expand_recurrent(emit, step, {layer, direction, backwards, lengths, peepholes});
    }
    final_states.push_back(std::move(final_h));
  }
  // These come last, so that the directions can run side by side.
  for (int64_t direction = 0; direction < directions && !one_final_row; ++direction)
    emit.copy(final_states[direction], selected(last_h, 0, direction));

  Views results{y, last_h, last_c};
  results.resize(node.outputs.size());
  for (View& result : results) result = emit_cast(emit, result, node.type());
  return results;
}

}  // namespace

LoweringRules recurrent_rules() {
  static constexpr auto kRules =
      std::to_array<LoweringRules::value_type>({{op::Recurrent::kTraits.name, lower_recurrent}});
  return kRules;
}

}  // namespace tickgraph
