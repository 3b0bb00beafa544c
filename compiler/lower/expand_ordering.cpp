// Running totals and the best entries of a row as kernels, whose points cannot wait for each other. Each
// result is worked out from scratch within a chunk of the row, and the chunks are then combined.

#include <bit>
#include <cmath>

#include <tickgraph/compiler/kernel_builder.h>
#include <tickgraph/compiler/lower/expansion.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph {
namespace {

using enum ScalarOp;

/// The longest row that is scanned whole, and the chunks of a longer one.
constexpr int64_t kLongestDirectScan = 512;
constexpr int64_t kScanChunk = 128;
/// Up to this many best entries are found with a pass over the row for each. More take a sort.
constexpr int64_t kMostPasses = 8;

/// The last axis as [chunks, chunk]. The last chunk may reach past the view's end.
View in_chunks(const View& view, int64_t chunk) {
  return split_axis(view, view.rank() - 1, ceil_div(view.shape.back(), chunk), chunk);
}

/// For a kernel over [rows..., chunks, more...]: whether `chunk * chunk_index + inner` lies inside the row.
ExprId is_inside(KernelBuilder& kernel, size_t chunk_axis, int64_t chunk, ExprId inner, const Dim& length) {
  const ExprId first = kernel.apply(Mul, kernel.coordinate(chunk_axis), kernel.size(chunk));
  return kernel.apply(Less, kernel.apply(Add, first, inner), kernel.size(length));
}

/// With a `length`, the last two axes are chunks of a row that long.
void scan_directly(Emitter& emit, const ScanStep& step, const Dim* length = nullptr) {
  const size_t rank = step.x.rank();
  KernelBuilder kernel(emit, with_axis(step.x, rank, step.x.shape.back()).shape, {rank});
  ExprId counts =
      kernel.apply(step.exclusive ? Less : LessEqual, kernel.coordinate(rank), kernel.coordinate(rank - 1));
  if (length != nullptr)
    counts =
        kernel.apply(And, counts, is_inside(kernel, rank - 2, kScanChunk, kernel.coordinate(rank), *length));
  const ExprId term = kernel.load(with_axis(step.x, rank - 1), kNone, length != nullptr ? counts : kNone);
  const ExprId neutral = kernel.constant(kernel.type_of(term), step.function == Mul ? 1 : 0);
  kernel.store(with_axis(step.out, rank),
               kernel.reduce(step.function, kernel.apply(Select, counts, term, neutral)));
  kernel.emit();
}

void scan_in_chunks(Emitter& emit, const ScanStep& step) {
  const size_t axis = step.x.rank() - 1;
  const Dim& length = step.x.shape.back();
  const DataType type = emit.type_of(step.x);
  const View x = in_chunks(step.x, kScanChunk);
  const View within = emit.temporary(type, x.shape);
  scan_directly(emit, {x, within, step.function, false}, &length);
  const View totals = selected(within, axis + 1, kScanChunk - 1);
  const View before = emit.temporary(type, totals.shape);
  expand(emit, ScanStep{totals, before, step.function, true});

  const View inclusive = emit.temporary(type, x.shape);
  KernelBuilder kernel(emit, x.shape);
  kernel.store(inclusive,
               kernel.apply(step.function, kernel.load(with_axis(before, axis + 1)), kernel.load(within)));
  kernel.emit();
  const View rows = selected(inclusive, axis, 0);
  const int64_t shift = step.exclusive ? 1 : 0;
  const View neutral = emit.constant(converted(Tensor::scalar(step.function == Mul ? 1.0 : 0.0), type));
  emit.copy(neutral, sliced(step.out, axis, 0, shift));
  emit.copy(sliced(rows, axis, 0, length - shift), sliced(step.out, axis, shift, length - shift));
}

/// What no value of the type is worse than.
ExprId worst(KernelBuilder& kernel, DataType type, bool largest) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (is_float(type)) return kernel.constant(type, largest ? -kInfinity : kInfinity);
  if (type == DataType::Int32) return kernel.constant(type, largest ? INT32_MIN : INT32_MAX);
  return largest ? kernel.apply(Not, kernel.size(INT64_MAX)) : kernel.size(INT64_MAX);
}

/// The Int32 position of the first best entry among those that are `free`.
ExprId find_best(KernelBuilder& kernel, ExprId x, ExprId free, ExprId position, ExprId length, bool largest) {
  const ExprId is_nan = kernel.apply(IsNan, x);
  const ExprId is_number = kernel.apply(And, free, kernel.apply(Not, is_nan));
  const ExprId best = kernel.reduce(
      largest ? Max : Min, kernel.apply(Select, is_number, x, worst(kernel, kernel.type_of(x), largest)));
  // Numbers and NaNs are ranked a row's length apart, so that one minimum picks among both.
  const ExprId later = kernel.apply(Add, position, length);
  const ExprId rank = kernel.apply(Select, is_nan, largest ? position : later, largest ? later : position);
  const ExprId competes = kernel.apply(And, free, kernel.apply(Or, is_nan, kernel.apply(Equal, x, best)));
  const ExprId first =
      kernel.reduce(Min, kernel.apply(Select, competes, rank, kernel.constant(DataType::Int32, INT32_MAX)));
  return kernel.apply(Select, kernel.apply(Less, first, length), first, kernel.apply(Sub, first, length));
}

void pick_one_by_one(Emitter& emit, const TopKStep& step) {
  const View& x = step.x;
  const size_t axis = x.rank() - 1;
  View free = emit.constant(Tensor::scalar(true));
  for (int64_t place = 0; place < step.values.shape.back().pin(); ++place) {
    KernelBuilder kernel(emit, x.shape, {axis});
    const ExprId was_free = kernel.load(free);
    const ExprId position = kernel.cast(kernel.coordinate(axis), DataType::Int32);
    const ExprId best = find_best(kernel, kernel.load(x), was_free, position,
                                  kernel.cast(kernel.size(x.shape[axis]), DataType::Int32), step.largest);
    const ExprId offset = kernel.apply(Mul, kernel.cast(best, DataType::Int64), kernel.size(x.strides[axis]));
    kernel.store(sliced(step.values, axis, place, 1), kernel.load(sliced(x, axis, 0, 1), offset));
    kernel.store(sliced(step.positions, axis, place, 1), best);
    free = emit.temporary_like(DataType::Bool, x.shape, x);
    kernel.store(free, kernel.apply(And, was_free, kernel.apply(Not, kernel.apply(Equal, position, best))));
    kernel.emit();
  }
}

/// Sorts by ranking: an entry's place is the number of entries that come before it. Rows are padded to whole
/// chunks with the worst value, which stays at the end, since of equal entries the earlier comes first.
class RankSort {
 public:
  RankSort(Emitter& emit, const TopKStep& step)
      : emit_(emit),
        step_(step),
        axis_(step.x.rank() - 1),
        // Ranking within a chunk costs its length, and among chunks their number times a binary search.
        chunk_(std::bit_ceil(static_cast<uint64_t>(
            std::min<double>(step.x.shape.back().hint(), 2 * std::sqrt(step.x.shape.back().hint()) + 64)))) {}

  void emit() {
    const View values = padded();
    const Sorted chunks = sort_chunks(values);
    const Sorted all = values.shape[axis_].same(1) ? chunks : merge(chunks);
    const auto best = [&](const View& view) {
      return sliced(selected(view, axis_, 0), axis_, 0, step_.values.shape.back());
    };
    emit_.copy(best(all.values), step_.values);
    emit_.copy(best(all.positions), step_.positions);
  }

 private:
  /// Both are dense [rows..., chunks, chunk].
  struct Sorted {
    View values;
    View positions;
  };

  Sorted allocate_like(const View& values) {
    return {emit_.temporary(emit_.type_of(values), values.shape),
            emit_.temporary(DataType::Int64, values.shape)};
  }

  View padded() {
    const View x = in_chunks(step_.x, chunk_);
    const DataType type = emit_.type_of(x);
    View result = emit_.temporary(type, x.shape);
    KernelBuilder kernel(emit_, x.shape);
    const ExprId inside =
        is_inside(kernel, axis_, chunk_, kernel.coordinate(axis_ + 1), step_.x.shape.back());
    const ExprId last =
        is_float(type) && !step_.largest ? kernel.constant(type, NAN) : worst(kernel, type, step_.largest);
    kernel.store(result, kernel.apply(Select, inside, kernel.load(x, kNone, inside), last));
    kernel.emit();
    return result;
  }

  /// Whether `other` comes before `own`, given the answer for equal values.
  ExprId precedes(KernelBuilder& kernel, ExprId other, ExprId own, ExprId if_equal) const {
    const auto is_less = [&](ExprId a, ExprId b) {
      const ExprId less = kernel.apply(Less, a, b);
      if (!is_float(kernel.type_of(a))) return less;
      return kernel.apply(
          Or, less, kernel.apply(And, kernel.apply(IsNan, b), kernel.apply(Not, kernel.apply(IsNan, a))));
    };
    const ExprId better = step_.largest ? is_less(own, other) : is_less(other, own);
    const ExprId worse = step_.largest ? is_less(other, own) : is_less(own, other);
    return kernel.apply(Or, better, kernel.apply(And, if_equal, kernel.apply(Not, worse)));
  }

  Sorted sort_chunks(const View& values) {
    const size_t own_axis = axis_ + 1;
    const size_t other_axis = axis_ + 2;
    const View ranks = emit_.temporary(DataType::Int64, values.shape);
    KernelBuilder kernel(emit_, with_axis(values, other_axis, chunk_).shape, {other_axis});
    const ExprId before =
        precedes(kernel, kernel.load(with_axis(values, own_axis)), kernel.load(with_axis(values, other_axis)),
                 kernel.apply(Less, kernel.coordinate(other_axis), kernel.coordinate(own_axis)));
    kernel.store(with_axis(ranks, other_axis), kernel.reduce(Add, kernel.cast(before, DataType::Int32)));
    kernel.emit();

    Sorted sorted = allocate_like(values);
    KernelBuilder move(emit_, values.shape);
    Affine position{0, Dims(values.rank(), 0)};
    position.strides[axis_] = chunk_;
    position.strides[own_axis] = 1;
    const ExprId rank = move.load(ranks);
    move.store(sliced(sorted.values, own_axis, 0, 1), move.load(values), rank);
    move.store(sliced(sorted.positions, own_axis, 0, 1), move.index(std::move(position)), rank);
    move.emit();
    return sorted;
  }

  Sorted merge(const Sorted& chunks) {
    const View& values = chunks.values;
    const size_t other_axis = axis_ + 2;
    const View ranks = emit_.temporary(DataType::Int64, values.shape);
    KernelBuilder kernel(emit_, with_axis(values, other_axis, values.shape[axis_]).shape, {other_axis});
    const ExprId own = kernel.load(with_axis(values, other_axis));
    const View other_chunk = with_axis(with_axis(selected(values, axis_ + 1, 0), axis_), axis_);
    const ExprId if_equal = kernel.apply(Less, kernel.coordinate(other_axis), kernel.coordinate(axis_));
    // A binary search for how many entries of the other chunk come first. The last probe may make it all of
    // them.
    ExprId count = kernel.size(0);
    for (int64_t stride = chunk_ / 2;; stride /= 2) {
      const ExprId next = kernel.apply(Add, count, kernel.size(std::max<int64_t>(stride, 1)));
      const ExprId probe = kernel.load(other_chunk, kernel.apply(Sub, next, kernel.size(1)));
      count = kernel.apply(Select, precedes(kernel, probe, own, if_equal), next, count);
      if (stride == 0) break;
    }
    const ExprId is_own_chunk = kernel.apply(Equal, kernel.coordinate(other_axis), kernel.coordinate(axis_));
    kernel.store(with_axis(ranks, other_axis),
                 kernel.reduce(Add, kernel.apply(Select, is_own_chunk, kernel.coordinate(axis_ + 1), count)));
    kernel.emit();

    Sorted sorted = allocate_like(values);
    KernelBuilder move(emit_, values.shape);
    const auto row_start = [&](const View& view) {
      return sliced(sliced(view, axis_, 0, 1), axis_ + 1, 0, 1);
    };
    const ExprId rank = move.load(ranks);
    move.store(row_start(sorted.values), move.load(values), rank);
    move.store(row_start(sorted.positions), move.load(chunks.positions), rank);
    move.emit();
    return sorted;
  }

  Emitter& emit_;
  const TopKStep& step_;
  size_t axis_;
  int64_t chunk_;
};

}  // namespace

void expand(Emitter& emit, const ScanStep& step) {
  step.x.shape.back() <= kLongestDirectScan ? scan_directly(emit, step) : scan_in_chunks(emit, step);
}

void expand(Emitter& emit, const TopKStep& step) {
  const Dim& count = step.values.shape.back();
  count.is_constant() && count <= kMostPasses ? pick_one_by_one(emit, step) : RankSort(emit, step).emit();
}

}  // namespace tickgraph
