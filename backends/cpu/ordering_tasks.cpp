#include <algorithm>
#include <cmath>

#include <tickgraph/backends/cpu/line_routines.h>
#include <tickgraph/backends/cpu/routines.h>
#include <tickgraph/backends/cpu/strided_batch.h>
#include <tickgraph/base/stop.h>

namespace tickgraph::cpu {
namespace {

template <class T>
class ScanTask final : public Task {
 public:
  ScanTask(const OrderingRoutines<T>& routines, const Plan& plan, const ScanStep& step)
      : routines_(routines),
        step_(step),
        x_(plan, step.x, 1),
        out_(plan, step.out, 1),
        length_(plan.sizes(step.x.shape.back())) {}

  void run(Context& context) const override {
    const int64_t rows = x_.run_length();
    for (int64_t first = 0; first < x_.count; first += rows) {
      const T* x = x_.at<T>(context, first);
      T* out = out_.at<T>(context, first);
      if (x_.run_stride() == 1 && out_.run_stride() == 1 && rows >= kLeastAdjacentRows) {
        for (int64_t row = 0; row < rows; row += kMostAdjacentRows)
          scan_adjacent(x + row, out + row, std::min(kMostAdjacentRows, rows - row));
      } else {
        step_.function == ScalarOp::Mul ? scan(x, out, 1, std::multiplies()) : scan(x, out, 0, std::plus());
      }
    }
  }

  std::string name() const override { return "running totals"; }

 private:
  static constexpr int64_t kLeastAdjacentRows = 3;
  static constexpr int64_t kMostAdjacentRows = 1024;
  using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, RunningTotal<T>>;

  /// Rows that lie side by side in memory advance together.
  void scan_adjacent(const T* x, T* out, int64_t rows) const {
    const bool multiplies = step_.function == ScalarOp::Mul;
    std::array<RunningTotal<T>, kMostAdjacentRows> totals;
    std::fill_n(totals.begin(), rows, multiplies ? 1 : 0);
    constexpr int64_t kStepsPerPoll = 16;
    for (int64_t i = 0; i < length_; i += kStepsPerPoll) {
      poll_stop(4 * rows);
      routines_.accumulate({.x = {x + i * x_.column_stride, x_.column_stride},
                            .out = {out + i * out_.column_stride, out_.column_stride},
                            .totals = totals.data(),
                            .rows = std::min(kStepsPerPoll, length_ - i),
                            .columns = rows,
                            .multiplies = multiplies,
                            .writes_old = step_.exclusive});
    }
  }

  /// One run of rows, each in turn.
  template <class Combine>
  void scan(const T* x, T* out, Total start, Combine combine) const {
    const bool exclusive = step_.exclusive;
    const int64_t length = length_;
    const int64_t x_step = x_.column_stride;
    const int64_t out_step = out_.column_stride;
    for (int64_t row = 0; row < x_.run_length(); ++row, x += x_.run_stride(), out += out_.run_stride()) {
      if (length > 16 || row % 64 == 0) poll_stop(length + 64);
      Total total = start;
#pragma GCC unroll 4
      for (int64_t i = 0; i < length; ++i) {
        const Total next = combine(total, static_cast<Total>(x[i * x_step]));
        out[i * out_step] = static_cast<T>(exclusive ? total : next);
        total = next;
      }
    }
  }

  const OrderingRoutines<T>& routines_;
  const ScanStep& step_;
  StridedBatch x_;
  StridedBatch out_;
  int64_t length_;
};

template <class T>
class TopKTask final : public Task {
 public:
  TopKTask(const OrderingRoutines<T>& routines, const Plan& plan, const TopKStep& step)
      : routines_(routines),
        largest_(step.largest),
        x_(plan, step.x, 1),
        values_(plan, step.values, 1),
        positions_(plan, step.positions, 1),
        length_(plan.sizes(step.x.shape.back())),
        count_(plan.sizes(step.values.shape.back())),
        room_(std::min(length_, 2 * count_)) {}

  void run(Context& context) const override {
    if (count_ == 0) return;
    auto* best = reinterpret_cast<Entry*>(context.scratch());
    for (int64_t first = 0; first < x_.count; first += x_.run_length()) {
      const T* x = x_.at<T>(context, first);
      T* values = values_.at<T>(context, first);
      auto* positions = positions_.at<int64_t>(context, first);
      for (int64_t row = 0; row < x_.run_length(); ++row) {
        poll_stop(length_);
        largest_ ? select<true>(x + row * x_.run_stride(), best)
                 : select<false>(x + row * x_.run_stride(), best);
        for (int64_t i = 0; i < count_; ++i) {
          values[row * values_.run_stride() + i * values_.column_stride] = best[i].value;
          positions[row * positions_.run_stride() + i * positions_.column_stride] = best[i].position;
        }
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
  /// Up to this many, the best are kept in order all the time.
  static constexpr int64_t kMostInserted = 16;

  template <bool kLargest>
  static bool is_better(T a, T b) {
    if constexpr (kLargest) std::swap(a, b);
    if constexpr (std::is_floating_point_v<T>) return !(a >= b) && !std::isnan(a);
    return a < b;
  }

  /// The first position from `first` on whose element is better than `bound`, or the length.
  template <bool kLargest>
  int64_t next_better(const T* x, int64_t first, T bound) const {
    if (x_.column_stride == 1 && length_ - first >= 16 && !std::isnan(bound))
      return first + routines_.find_beyond(x + first, length_ - first, bound, kLargest);
    while (first < length_ && !is_better<kLargest>(x[first * x_.column_stride], bound)) ++first;
    return first;
  }

  template <bool kLargest>
  void select(const T* x, Entry* best) const {
    count_ <= kMostInserted ? select_few<kLargest>(x, best) : select_many<kLargest>(x, best);
  }

  template <bool kLargest>
  void select_few(const T* x, Entry* best) const {
    const auto insert = [&](int64_t position, int64_t place) {
      const T value = x[position * x_.column_stride];
      for (; place > 0 && is_better<kLargest>(value, best[place - 1].value); --place)
        best[place] = best[place - 1];
      best[place] = {value, static_cast<int32_t>(position)};
    };
    for (int64_t i = 0; i < count_; ++i) insert(i, i);
    const Entry& worst = best[count_ - 1];
    for (int64_t i = next_better<kLargest>(x, count_, worst.value); i < length_;
         i = next_better<kLargest>(x, i + 1, worst.value))
      insert(i, count_ - 1);
  }

  /// Collects entries until the room is full, and then keeps the best. Most later ones lose to the worst of
  /// those.
  template <bool kLargest>
  void select_many(const T* x, Entry* best) const {
    const auto precedes = [](const Entry& a, const Entry& b) {
      return is_better<kLargest>(a.value, b.value) ||
             (!is_better<kLargest>(b.value, a.value) && a.position < b.position);
    };
    int64_t held = 0;
    std::optional<T> threshold;
    for (int64_t i = 0; i < length_; i = threshold ? next_better<kLargest>(x, i + 1, *threshold) : i + 1) {
      best[held++] = {x[i * x_.column_stride], static_cast<int32_t>(i)};
      if (held <= room_) continue;
      std::nth_element(best, best + count_ - 1, best + held, precedes);
      held = count_;
      threshold = best[count_ - 1].value;
    }
    std::nth_element(best, best + count_ - 1, best + held, precedes);
    std::sort(best, best + count_, precedes);
  }

  const OrderingRoutines<T>& routines_;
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
  return [&step, &routines = *with.machine.routines.lines,
          type = with.program.type_of(step.x)](const Plan& plan) -> std::unique_ptr<Task> {
    switch (type) {
      case DataType::Float32: return std::make_unique<TypedTask<float>>(routines, plan, step);
      case DataType::Float64: return std::make_unique<TypedTask<double>>(routines, plan, step);
      case DataType::Int32: return std::make_unique<TypedTask<int32_t>>(routines, plan, step);
      default: return std::make_unique<TypedTask<int64_t>>(routines, plan, step);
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
