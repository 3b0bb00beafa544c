#include <tickgraph/memory/convert.h>
#include <tickgraph/runtime/compile/lowering.h>

namespace tickgraph {
namespace {

enum Input : size_t { kX, kW, kR, kBias, kLengths, kFirstH, kFirstC, kPeepholes };

bool has_usual_form(const Lowering& node, const op::Recurrent& layer) {
  const std::vector<std::string> usual =
      layer.cell == op::Cell::Lstm  ? std::vector<std::string>{"Sigmoid", "Tanh", "Tanh"}
      : layer.cell == op::Cell::Gru ? std::vector<std::string>{"Sigmoid", "Tanh"}
                                    : std::vector<std::string>{"Tanh"};
  for (size_t i = 0; i < layer.activations.size(); ++i) {
    if (layer.activations[i] != usual[i % usual.size()]) return false;
  }
  if (has(node.operands, kLengths)) {
    const Operand& lengths = node.operands[kLengths];
    if (!lengths.constant.defined() && lengths.symbolic.empty()) return false;
    if (!std::ranges::all_of(lengths.dims(),
                             [&](const Dim& length) { return length == node.inputs[kX].shape[0]; }))
      return false;
  }
  return !node.input(kPeepholes) && layer.clip == 0 && layer.cell_clip == 0 && !layer.input_forget;
}

/// `rows` [B, K] times the transpose of `weights` [N, K].
MatMulStep plan_product(Emitter& emit, const View& rows, const View& weights) {
  return plan_matmul(emit, rows, moved_axis(weights, 1, 0), emit.type_of(rows));
}

View run_product(Emitter& emit, MatMulStep step) {
  View result = step.out;
  emit_matmul(emit, std::move(step));
  return result;
}

/// A RecurrentStep as a loop around kernels and products, for a back end that refuses it.
class CellExpander {
 public:
  CellExpander(Emitter& emit, const RecurrentStep& step, bool linear_before_reset)
      : emit_(emit), step_(step), hidden_(step.y.shape.back()), linear_before_reset_(linear_before_reset) {}

  void expand() {
    if (step_.y.shape.front().same(1)) {
      advance(step_.first_h, step_.first_c);
      return;
    }
    const View h = emit_.temporary(emit_.type_of(step_.y), step_.first_h.shape);
    emit_.copy(step_.first_h, h);
    if (step_.last_c) emit_.copy(step_.first_c, step_.last_c);
    trip_ = emit_.temporary(DataType::Int64, {});
    const LoopStep loop{
        .limit = emit_.integers({step_.y.shape.front()}, {}), .trip = trip_, .body = emit_.add_block()};
    emit_.within(loop.body, [&] { emit_.copy(advance(h, step_.last_c), h); });
    emit_.emit(loop);
  }

 private:
  View add(const View& a, const View& b) { return emit_map(emit_, ScalarOp::Add, a, b); }
  View multiply(const View& a, const View& b) { return emit_map(emit_, ScalarOp::Mul, a, b); }
  View sigmoid(const View& x) { return emit_map(emit_, ScalarOp::Sigmoid, x); }
  View tanh(const View& x) { return emit_map(emit_, ScalarOp::Tanh, x); }
  View gate_of(const View& view, size_t axis, int64_t gate) const {
    return sliced(view, axis, hidden_ * gate, hidden_);
  }

  ExprId time_offset(KernelBuilder& kernel, const View& series) const {
    return trip_ ? kernel.apply(ScalarOp::Mul, kernel.load(trip_), kernel.size(series.strides.front()))
                 : kNone;
  }

  View from_input(int64_t gate) {
    View first = gate_of(selected(step_.gates, 0, 0), 1, gate);
    if (!trip_) return first;
    View now = emit_.temporary(emit_.type_of(first), first.shape);
    KernelBuilder kernel(emit_, now.shape);
    kernel.store(now, kernel.load(first, time_offset(kernel, step_.gates)));
    kernel.emit();
    return now;
  }

  View gate_product(const View& h, int64_t gate) {
    return run_product(emit_, plan_product(emit_, h, gate_of(step_.weights, 0, gate)));
  }

  /// A library does all gates in one call. As kernels they are better apart, since then they fuse.
  Views from_state(const View& h, int64_t gates) {
    const MatMulStep whole = plan_product(emit_, h, sliced(step_.weights, 0, 0, hidden_ * gates));
    const View together = emit_.takes(whole) ? run_product(emit_, whole) : View{};
    Views shares;
    for (int64_t gate = 0; gate < gates; ++gate)
      shares.push_back(together ? gate_of(together, 1, gate) : gate_product(h, gate));
    return shares;
  }

  /// One time step. It writes `y` and the cell state, and gives the new hidden state.
  View advance(const View& h, const View& c) {
    const bool resets_first = step_.cell == op::Cell::Gru && !linear_before_reset_;
    const Views shares = from_state(h, resets_first ? 2 : op::gate_count(step_.cell));
    const auto gate = [&](int64_t index) { return add(shares[index], from_input(index)); };
    View next;
    if (step_.cell == op::Cell::Lstm) {
      const View kept = multiply(sigmoid(gate(2)), c);
      const View admitted = sigmoid(gate(0));
      const View next_c = add(kept, multiply(admitted, tanh(gate(3))));
      const View shown = sigmoid(gate(1));
      next = multiply(shown, tanh(next_c));
      emit_.copy(next_c, step_.last_c);
    } else if (step_.cell == op::Cell::Gru) {
      const View reset = sigmoid(gate(1));
      const View recalled = resets_first ? gate_product(multiply(reset, h), 2)
                                         : multiply(reset, add(shares[2], step_.hidden_bias));
      const View candidate = tanh(add(recalled, from_input(2)));
      const View update = sigmoid(gate(0));
      next = add(candidate, multiply(update, emit_map(emit_, ScalarOp::Sub, h, candidate)));
    } else {
      next = tanh(gate(0));
    }
    KernelBuilder kernel(emit_, next.shape);
    const ExprId value = kernel.load(next);
    kernel.store(selected(step_.y, 0, 0), value, time_offset(kernel, step_.y));
    kernel.emit();
    return next;
  }

  Emitter& emit_;
  const RecurrentStep& step_;
  Dim hidden_;
  bool linear_before_reset_;
  View trip_;
};

Views lower_recurrent(const Lowering& node) {
  const auto& layer = node.attributes<op::Recurrent>();
  if (!node.is_arithmetic() || !has_usual_form(node, layer)) return {};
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
  const bool one_final_row = directions == 1 || time.same(1);
  const View last_h = one_final_row ? selected(y, 0, layer.direction == op::Direction::Forward ? time - 1 : 0)
                                    : emit.temporary(type, last_c.shape);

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
    MatMulStep projection = plan_product(emit, x, part(kW, {}));
    projection.epilogue.bias = emit_map(emit, ScalarOp::Add, sliced(biases, 0, 0, width), state_bias);
    step.gates = split_axis(run_product(emit, std::move(projection)), 0, time, batch);
    step.y = selected(y, 1, direction);
    if (direction == 1 || layer.direction == op::Direction::Reverse) {
      step.gates = sliced(step.gates, 0, time - 1, time, -1);
      step.y = sliced(step.y, 0, time - 1, time, -1);
    }

    if ((layer.cell != op::Cell::Gru || splits_bias) && emit.takes(step)) {
      emit.emit(step);
    } else {
      CellExpander(emit, step, layer.linear_before_reset).expand();
    }
    if (!one_final_row) emit.copy(selected(step.y, 0, time - 1), selected(last_h, 0, direction));
  }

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
