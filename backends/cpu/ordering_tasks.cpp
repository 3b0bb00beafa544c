#include <algorithm>
#include <cmath>

#include <tickgraph/backends/cpu/strided_batch.h>
#include <tickgraph/base/stop.h>

namespace tickgraph::cpu {
namespace {

template <class T>
class ScanTask final : public Task {
 public:
  ScanTask(const Plan& plan, const ScanStep& step)
      : step_(step), x_(plan, step.x, 1), out_(plan, step.out, 1), length_(plan.sizes(step.x.shape.back())) {}

  void run(Context& context) const override {
    for (int64_t row = 0; row < x_.count; ++row) {
      poll_stop(length_);
      const T* x = x_.at<T>(context, row);
      T* out = out_.at<T>(context, row);
      step_.function == ScalarOp::Mul ? scan(x, out, 1, std::multiplies()) : scan(x, out, 0, std::plus());
    }
  }

  std::string name() const override { return "running totals"; }

 private:
  /// Integers wrap, and floats keep their digits over a long row.
  using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

  template <class Combine>
  void scan(const T* x, T* out, Total total, Combine combine) const {
    for (int64_t i = 0; i < length_; ++i) {
      const Total next = combine(total, static_cast<Total>(x[i * x_.column_stride]));
      out[i * out_.column_stride] = static_cast<T>(step_.exclusive ? total : next);
      total = next;
    }
  }

  const ScanStep& step_;
  StridedBatch x_;
  StridedBatch out_;
  int64_t length_;
};

template <class T>
class TopKTask final : public Task {
 public:
  TopKTask(const Plan& plan, const TopKStep& step)
      : largest_(step.largest),
        x_(plan, step.x, 1),
        values_(plan, step.values, 1),
        positions_(plan, step.positions, 1),
        length_(plan.sizes(step.x.shape.back())),
        count_(plan.sizes(step.values.shape.back())),
        room_(std::min(length_, std::max<int64_t>(2 * count_, 64))) {}

  void run(Context& context) const override {
    if (count_ == 0) return;
    auto* best = reinterpret_cast<Entry*>(context.scratch());
    for (int64_t row = 0; row < x_.count; ++row) {
      poll_stop(length_);
      const T* x = x_.at<T>(context, row);
      largest_ ? select<true>(x, best) : select<false>(x, best);
      T* values = values_.at<T>(context, row);
      auto* positions = positions_.at<int64_t>(context, row);
      for (int64_t i = 0; i < count_; ++i) {
        values[i * values_.column_stride] = best[i].value;
        positions[i * positions_.column_stride] = best[i].position;
      }
    }
  }

  std::string name() const override { return "selection"; }
  size_t scratch_bytes() const override { return (room_ + 1) * sizeof(Entry); }

 private:
  struct Entry {
    T value;
    int32_t position;
  };

  template <bool kLargest>
  static bool is_better(T a, T b) {
    if constexpr (kLargest) std::swap(a, b);
    if constexpr (std::is_floating_point_v<T>) return !(a >= b) && !std::isnan(a);
    return a < b;
  }

  /// Collects entries until the room is full, and then keeps the best. Most later ones lose to the worst of
  /// those.
  template <bool kLargest>
  void select(const T* x, Entry* best) const {
    const auto precedes = [](const Entry& a, const Entry& b) {
      return is_better<kLargest>(a.value, b.value) ||
             (!is_better<kLargest>(b.value, a.value) && a.position < b.position);
    };
    int64_t held = 0;
    std::optional<T> threshold;
    for (int64_t i = 0; i < length_; ++i) {
      const T value = x[i * x_.column_stride];
      if (threshold && !is_better<kLargest>(value, *threshold)) continue;
      best[held++] = {value, static_cast<int32_t>(i)};
      if (held <= room_) continue;
      std::nth_element(best, best + count_ - 1, best + held, precedes);
      held = count_;
      threshold = best[count_ - 1].value;
    }
    std::nth_element(best, best + count_ - 1, best + held, precedes);
    std::sort(best, best + count_, precedes);
  }

  bool largest_;
  StridedBatch x_;
  StridedBatch values_;
  StridedBatch positions_;
  int64_t length_;
  int64_t count_;
  int64_t room_;
};

template <template <class> class TypedTask, class AnyStep>
TaskMaker prepare_typed(const Preparation& with, const AnyStep& step) {
  return [&step, type = with.program.type_of(step.x)](const Plan& plan) -> std::unique_ptr<Task> {
    switch (type) {
      case DataType::Float32: return std::make_unique<TypedTask<float>>(plan, step);
      case DataType::Float64: return std::make_unique<TypedTask<double>>(plan, step);
      case DataType::Int32: return std::make_unique<TypedTask<int32_t>>(plan, step);
      default: return std::make_unique<TypedTask<int64_t>>(plan, step);
    }
  };
}

}  // namespace

TaskMaker prepare(const Preparation& with, const ScanStep& step) {
  return prepare_typed<ScanTask>(with, step);
}

TaskMaker prepare(const Preparation& with, const TopKStep& step) {
  return prepare_typed<TopKTask>(with, step);
}

}  // namespace tickgraph::cpu
