#include <tickgraph/compiler/lower/expand_recurrent.h>
#include <tickgraph/compiler/lower/expansion.h>

namespace tickgraph {
namespace {

using enum ScalarOp;

ExprId clamped(KernelBuilder& kernel, ExprId x, double low, double high) {
  const DataType type = kernel.type_of(x);
  return kernel.apply(Min, kernel.apply(Max, x, kernel.constant(type, low)), kernel.constant(type, high));
}

ExprId activation(KernelBuilder& kernel, ExprId x, std::string_view name, double alpha, double beta) {
  const auto number = [&](double value) { return kernel.constant(kernel.type_of(x), value); };
  const auto times = [&](double factor, ExprId value) { return kernel.apply(Mul, number(factor), value); };
  const auto if_negative = [&](ExprId value) {
    return kernel.apply(Select, kernel.apply(Less, x, number(0)), value, x);
  };
  if (name == "Sigmoid") return kernel.apply(Sigmoid, x);
  if (name == "Tanh") return kernel.apply(Tanh, x);
  if (name == "Softplus") return kernel.apply(Softplus, x);
  if (name == "Relu") return kernel.apply(Max, x, number(0));
  if (name == "LeakyRelu") return if_negative(times(alpha, x));
  if (name == "Elu") return if_negative(times(alpha, kernel.apply(Expm1, x)));
  if (name == "ThresholdedRelu")
    return kernel.apply(Select, kernel.apply(Less, number(alpha), x), x, number(0));
  if (name == "ScaledTanh") return times(alpha, kernel.apply(Tanh, times(beta, x)));
  if (name == "Softsign") return kernel.apply(Div, x, kernel.apply(Add, number(1), kernel.apply(Abs, x)));
  const ExprId affine = kernel.apply(Add, times(alpha, x), number(beta));
  if (name == "Affine") return affine;
  if (name == "HardSigmoid") return clamped(kernel, affine, 0, 1);
  fail(ErrorCode::Internal, "the activation '", name, "' has no kernel");
}

/// Each function of a cell is a kernel of its own, and fusion joins them.
class CellExpander {
 public:
  CellExpander(Emitter& emit, const RecurrentStep& step, const CellOptions& options)
      : emit_(emit), step_(step), options_(options), layer_(options.layer), hidden_(step.y.shape.back()) {}

  View expand() {
    if (step_.y.shape.front().same(1)) return advance(step_.first_h, step_.first_c);
    View h = emit_.temporary(emit_.type_of(step_.y), step_.first_h.shape);
    emit_.copy(step_.first_h, h);
    if (step_.last_c) emit_.copy(step_.first_c, step_.last_c);
    emit_.repeat(step_.y.shape.front(), [&](const View& trip) {
      trip_ = trip;
      emit_.copy(advance(h, step_.last_c), h);
    });
    return h;
  }

 private:
  View add(const View& a, const View& b) { return emit_map(emit_, Add, a, b); }
  View multiply(const View& a, const View& b) { return emit_map(emit_, Mul, a, b); }
  View gate_of(const View& view, size_t axis, int64_t gate) const {
    return sliced(view, axis, hidden_ * gate, hidden_);
  }

  /// A new value shaped like the state.
  template <class Formula>
  View compute(const Formula& formula) {
    View result = emit_.temporary(emit_.type_of(step_.y), step_.first_h.shape);
    KernelBuilder kernel(emit_, result.shape);
    kernel.store(result, formula(kernel));
    kernel.emit();
    return result;
  }

  View bounded(const View& x, double bound) {
    return bound > 0 ? compute([&](KernelBuilder& kernel) {
      return clamped(kernel, kernel.load(x), -bound, bound);
    })
                     : x;
  }

  /// Applies one of the direction's activations, in ONNX's order.
  View activate_unclipped(size_t index, const View& x) {
    if (layer_.activations.empty())
      return emit_map(emit_, index == 0 && step_.cell != op::Cell::Rnn ? Sigmoid : Tanh, x);
    const size_t at = index + options_.direction * layer_.activations.size() / 2;
    return compute([&](KernelBuilder& kernel) {
      return activation(kernel, kernel.load(x), layer_.activations[at], layer_.alphas[at], layer_.betas[at]);
    });
  }
  View activate(size_t index, const View& x) { return activate_unclipped(index, bounded(x, layer_.clip)); }

  View from_input(int64_t gate) {
    View first = gate_of(selected(step_.gates, 0, 0), 1, gate);
    if (!trip_) return first;
    return compute([&](KernelBuilder& kernel) {
      return kernel.load(first, kernel.steps_along(trip_, step_.gates.strides.front()));
    });
  }

  View gate_matmul(const View& h, int64_t gate) {
    return emit_matmul(emit_, plan_linear(emit_, h, gate_of(step_.weights, 0, gate)));
  }

  /// A library does all gates in one call. As kernels they are better apart, since then they fuse.
  Views from_state(const View& h, int64_t gates) {
    const MatMulStep whole = plan_linear(emit_, h, sliced(step_.weights, 0, 0, hidden_ * gates));
    const View together = emit_.takes(whole) ? emit_matmul(emit_, whole) : View{};
    Views shares;
    for (int64_t gate = 0; gate < gates; ++gate)
      shares.push_back(together ? gate_of(together, 1, gate) : gate_matmul(h, gate));
    return shares;
  }

  /// `next` for the sequences that reach this time, and for the others `otherwise`, or else zero.
  View within_length(const View& next, const View& otherwise) {
    if (!options_.lengths) return next;
    return compute([&](KernelBuilder& kernel) {
      ExprId time = trip_ ? kernel.load(trip_) : kernel.size(0);
      if (options_.backwards) time = kernel.apply(Sub, kernel.size(step_.y.shape.front() - 1), time);
      const ExprId reaches = kernel.apply(Less, time, kernel.load(with_axis(options_.lengths, 1)));
      const ExprId value = kernel.load(next);
      return kernel.apply(Select, reaches, value,
                          otherwise ? kernel.load(otherwise) : kernel.constant(kernel.type_of(value), 0));
    });
  }

  View advance_lstm(const Views& shares, const View& c) {
    const auto gate = [&](int64_t index, const View& state) {
      const View sum = add(shares[index], from_input(index));
      return activate(
          0, options_.peepholes ? add(sum, multiply(state, gate_of(options_.peepholes, 0, index))) : sum);
    };
    const View input = gate(0, c);
    const View kept =
        layer_.input_forget ? emit_map(emit_, Sub, c, multiply(input, c)) : multiply(gate(2, c), c);
    const View admitted = multiply(input, activate(1, add(shares[3], from_input(3))));
    const View next_c = bounded(add(kept, admitted), layer_.cell_clip);
    const View shown = gate(1, next_c);
    View next = multiply(shown, activate_unclipped(2, next_c));
    emit_.copy(within_length(next_c, c), step_.last_c);
    return next;
  }

  /// One time step. It writes `y` and the cell state, and gives the new hidden state.
  View advance(const View& h, const View& c) {
    const bool resets_first = step_.cell == op::Cell::Gru && !layer_.linear_before_reset;
    const Views shares = from_state(h, resets_first ? 2 : op::gate_count(step_.cell));
    const auto gate = [&](int64_t index) { return activate(0, add(shares[index], from_input(index))); };
    View next;
    if (step_.cell == op::Cell::Lstm) {
      next = advance_lstm(shares, c);
    } else if (step_.cell == op::Cell::Gru) {
      const View reset = gate(1);
      const View recalled = resets_first ? gate_matmul(multiply(reset, h), 2)
                                         : multiply(reset, add(shares[2], step_.hidden_bias));
      const View candidate = activate(1, add(recalled, from_input(2)));
      const View update = gate(0);
      next = add(candidate, multiply(update, emit_map(emit_, Sub, h, candidate)));
    } else {
      next = gate(0);
    }
    const View shown = within_length(next, {});
    KernelBuilder kernel(emit_, next.shape);
    const ExprId value = kernel.load(shown);
    kernel.store(selected(step_.y, 0, 0), value, kernel.steps_along(trip_, step_.y.strides.front()));
    kernel.emit();
    return within_length(next, h);
  }

  Emitter& emit_;
  const RecurrentStep& step_;
  const CellOptions& options_;
  const op::Recurrent& layer_;
  Dim hidden_;
  /// None if there is one time step, and so no loop.
  View trip_;
};

}  // namespace

View expand_recurrent(Emitter& emit, const RecurrentStep& step, const CellOptions& options) {
  return CellExpander(emit, step, options).expand();
}

MatMulStep plan_linear(Emitter& emit, const View& rows, const View& weights) {
  return plan_matmul(emit, rows, moved_axis(weights, 1, 0), emit.type_of(rows));
}

View emit_matmul(Emitter& emit, const MatMulStep& step) {
  emit_or_expand(emit, step);
  return step.out;
}

}  // namespace tickgraph
