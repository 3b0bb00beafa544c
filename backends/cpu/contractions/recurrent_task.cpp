#include <tickgraph/backends/cpu/contractions/weights.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/checked.h>
#include <tickgraph/base/stop.h>

namespace tickgraph::cpu {
namespace {

class RecurrentTask final : public Task {
 public:
  RecurrentTask(const Machine& machine, const Plan& plan, const RecurrentStep& step, const Weights& weights)
      : machine_(machine),
        weights_(weights),
        cell_(step.cell),
        times_(plan.sizes(step.y.shape[0])),
        batch_(plan.sizes(step.y.shape[1])),
        hidden_(plan.sizes(step.y.shape[2])),
        padded_(round_up(hidden_, machine.routines.lanes)),
        source_(address_of(plan, step.weights)),
        hidden_bias_(address_of(plan, step.hidden_bias)),
        gates_(plan, step.gates),
        y_(plan, step.y),
        first_h_(plan, step.first_h),
        first_c_(plan, step.first_c),
        last_c_(plan, step.last_c) {
    const int64_t width = padded_ * op::gate_count(cell_);
    unit_parts_ = std::min<int64_t>(machine.threads_for_matmul(1, batch_, hidden_, width),
                                    padded_ / machine.routines.lanes);
    row_parts_ = std::min<int64_t>(machine.threads_for_matmul(times_, batch_, hidden_, width),
                                   batch_ / kRecurrentRowsPerThread);
  }

  void run(Context& context) const override {
    const Routines& routines = machine_.routines;
    auto* states = reinterpret_cast<float*>(context.scratch() + weights_.scratch_bytes());
    const Recurrence layer{.cell = cell_,
                           .hidden = hidden_,
                           .weights = weights_.get<float>(context, source_),
                           .hidden_bias = context.at<float>(hidden_bias_),
                           .gates = {context.at<float>(gates_.first), gates_.stride, gates_.time_stride},
                           .y = {context.at<float>(y_.first), y_.stride, y_.time_stride},
                           .h = {states, padded_, batch_ * padded_},
                           .c = {states + 2 * batch_ * padded_, padded_}};
    const auto take = [&](const Series& from, float* to) {
      routines.copy_pixels({context.at<float>(from.first), from.stride, to, padded_, hidden_, batch_});
    };
    take(first_h_, layer.h.first);
    if (cell_ == op::Cell::Lstm) take(first_c_, layer.c.first);

    if (row_parts_ >= unit_parts_ || unit_parts_ == 1) {
      const int64_t parts = std::max<int64_t>(row_parts_, 1);
      const int64_t cycles_per_time = 1 + batch_ / parts * hidden_ * padded_ / 4;
      const int64_t times_per_call = std::clamp<int64_t>(1'000'000 / cycles_per_time, 1, 4096);
      machine_.pool.for_each(parts, true, [&](int64_t part, int /*thread*/) {
        for (int64_t time = 0; time < times_; time += times_per_call) {
          const int64_t end = std::min(time + times_per_call, times_);
          routines.recur(layer, {time, end}, Range::part(part, parts, batch_), {0, hidden_});
          poll_stop((end - time) * cycles_per_time);
        }
      });
    } else {
      for (int64_t time = 0; time < times_; ++time) {
        machine_.pool.for_each(unit_parts_, true, [&](int64_t part, int /*thread*/) {
          routines.recur(layer, {time, time + 1}, {0, batch_},
                         Range::part(part, unit_parts_, hidden_, routines.lanes));
        });
      }
    }
    for (int64_t row = 0; cell_ == op::Cell::Lstm && row < batch_; ++row)
      std::copy_n(layer.c.first + row * padded_, hidden_,
                  context.at<float>(last_c_.first) + row * last_c_.stride);
  }
  std::string name() const override { return "recurrent cells"; }
  size_t scratch_bytes() const override {
    return weights_.scratch_bytes() + 3 * batch_ * padded_ * sizeof(float);
  }

 private:
  /// A view of [T, B, ...] or [B, ...], or none.
  struct Series {
    Series(const Plan& plan, const View& view)
        : first(address_of(plan, view)),
          stride(view ? plan.sizes(view.strides[view.rank() - 2]) : 0),
          time_stride(view ? plan.sizes(view.strides[0]) : 0) {}

    Address first;
    int64_t stride;
    int64_t time_stride;
  };

  const Machine& machine_;
  const Weights& weights_;
  op::Cell cell_;
  int64_t times_;
  int64_t batch_;
  int64_t hidden_;
  int64_t padded_;
  Address source_;
  Address hidden_bias_;
  Series gates_;
  Series y_;
  Series first_h_;
  Series first_c_;
  Series last_c_;
  int64_t unit_parts_ = 1;
  int64_t row_parts_ = 1;
};

Weights pack_gates(const Preparation& with, const RecurrentStep& step) {
  const Routines& routines = with.machine.routines;
  const int64_t gates = op::gate_count(step.cell);
  const int64_t hidden = step.weights.shape[1].pin();
  const Shape strides = pinned(step.weights.strides);
  const auto pack = [&routines, gates, hidden, strides, is_stored = is_fixed(with.program, step.weights)](
                        const std::byte* from, std::byte* to) {
    for (int64_t unit = 0; unit < hidden; unit += routines.lanes) {
      float* panel = reinterpret_cast<float*>(to) + unit * hidden * gates;
      for (int64_t gate = 0; gate < gates; ++gate) {
        routines.pack({reinterpret_cast<const float*>(from) + (gate * hidden + unit) * strides[0], hidden,
                       std::min(routines.lanes, hidden - unit), strides[1], strides[0]},
                      nullptr, panel + gate * routines.lanes, gates * routines.lanes);
      }
      if (is_stored) routines.drop_denormals({panel, panel + hidden * gates * routines.lanes});
    }
  };
  return {with, step.weights, "gates", {}, round_up(hidden, routines.lanes) * gates * hidden * sizeof(float),
          pack};
}

}  // namespace

TaskMaker prepare(const Preparation& with, const RecurrentStep& step) {
  return [&machine = with.machine, &step, weights = pack_gates(with, step)](const Plan& plan) {
    return std::make_unique<RecurrentTask>(machine, plan, step, weights);
  };
}

}  // namespace tickgraph::cpu
