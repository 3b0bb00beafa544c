#include <cmath>

#include <tickgraph/backends/cpu/host/host_task.h>
#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/graph/ops/strided.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::cpu {
namespace {

using op::ScatterMode;

/// Applies `length` successive updates at each offset of the output.
using ApplyUpdates = void (*)(std::byte* out, const std::byte* updates, std::span<const int64_t> offsets,
                              int64_t length);

template <ScatterMode kMode, class T>
T updated(T old, T update) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if constexpr (kMode == ScatterMode::Replace) return update;
  if constexpr (kMode == ScatterMode::Add)
    return static_cast<T>(static_cast<Wrapping>(old) + static_cast<Wrapping>(update));
  if constexpr (kMode == ScatterMode::Mul)
    return static_cast<T>(static_cast<Wrapping>(old) * static_cast<Wrapping>(update));
  const T extreme = (kMode == ScatterMode::Max ? old > update : old < update) ? old : update;
  return std::isnan(old) ? old : extreme;
}

template <ScatterMode kMode, class T>
void apply_updates(std::byte* out, const std::byte* updates, std::span<const int64_t> offsets,
                   int64_t length) {
  // A fixed count, for which the compiler writes vector code.
  constexpr int64_t kStrip = 8;
  const T* from = reinterpret_cast<const T*>(updates);
  if (length == 1) {
    T* to = reinterpret_cast<T*>(out);
#pragma GCC unroll 4
    for (const int64_t offset : offsets) to[offset] = updated<kMode>(to[offset], *from++);
    return;
  }
  for (const int64_t offset : offsets) {
    T* to = reinterpret_cast<T*>(out) + offset;
    int64_t done = 0;
    for (; done + kStrip <= length; done += kStrip) {
#pragma GCC ivdep
      for (int64_t i = 0; i < kStrip; ++i) to[done + i] = updated<kMode>(to[done + i], from[done + i]);
    }
    for (; done < length; ++done) to[done] = updated<kMode>(to[done], from[done]);
    from += length;
  }
}

template <class T>
ApplyUpdates updates_of(ScatterMode mode) {
  using enum ScatterMode;
  return std::array{apply_updates<Replace, T>, apply_updates<Add, T>, apply_updates<Mul, T>,
                    apply_updates<Max, T>, apply_updates<Min, T>}[static_cast<size_t>(mode)];
}

ApplyUpdates updates_for(ScatterMode mode, DataType type) {
  switch (type) {
    case DataType::Float32: return updates_of<float>(mode);
    case DataType::Float64: return updates_of<double>(mode);
    case DataType::Int32: return updates_of<int32_t>(mode);
    case DataType::Int64: return updates_of<int64_t>(mode);
    default: break;
  }
  if (mode != ScatterMode::Replace) return nullptr;
  if (element_size(type) == 1) return apply_updates<ScatterMode::Replace, uint8_t>;
  return element_size(type) == 2 ? apply_updates<ScatterMode::Replace, uint16_t> : nullptr;
}

/// What is known of a scatter before it runs.
struct ScatterMethod {
  ApplyUpdates apply = nullptr;
  bool starts_from_zeros = false;
};

/// Starts the output from the input, and applies the updates in order, a few at a time.
class Scatterer {
 public:
  Scatterer(Evaluation& call, ScatterMethod method, int64_t length)
      : apply_(method.apply),
        length_(length),
        run_bytes_(length * static_cast<int64_t>(element_size(call.output().type()))),
        out_(call.output().data()),
        updates_(call.input(2).data()) {
    if (method.starts_from_zeros) {
      std::fill_n(out_, call.output().bytes(), std::byte{0});
    } else {
      copy_elements(call.input(0), 0, call.output(), 0, call.output().elements());
    }
  }

  /// Applies the next `count` runs of updates. `locate(i, offset)` adds to the offset of run i, or gives
  /// false for an index that is out of range.
  template <class Locate>
  bool add(int64_t count, const Locate locate) {
    constexpr int64_t kBatch = 256;
    std::array<int64_t, kBatch> offsets;
    for (int64_t first = 0; first < count; first += kBatch) {
      const int64_t size = std::min(kBatch, count - first);
      poll_stop(size * (length_ + 2));
#pragma GCC unroll 4
      for (int64_t i = 0; i < size; ++i) {
        int64_t offset = 0;
        if (!locate(first + i, offset)) return false;
        offsets[i] = offset;
      }
      apply_(out_, updates_, std::span(offsets).first(size), length_);
      updates_ += size * run_bytes_;
    }
    return true;
  }

 private:
  ApplyUpdates apply_;
  int64_t length_;
  int64_t run_bytes_;
  std::byte* out_;
  const std::byte* updates_;
};

bool add_position(int64_t index, int64_t size, int64_t stride, int64_t& offset) {
  if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(size)) [[unlikely]] {
    if (index >= 0 || index < -size) return false;
    index += size;
  }
  offset += index * stride;
  return true;
}

bool scatter_elements(Evaluation& call, ScatterMethod method, int64_t named_axis) {
  const Tensor indices = converted(call.input(1), DataType::Int64);
  const size_t axis = resolve_axis(named_axis, indices.rank());
  const int64_t size = call.output().shape()[axis];
  Shape strides = call.output().shape().strides();
  const int64_t stride = std::exchange(strides[axis], 0);
  Shape rows = indices.shape();
  const int64_t length = std::exchange(rows[rows.size() - 1], 1);

  Scatterer scatterer(call, method, 1);
  Shape row = first_point(rows.size());
  for (int64_t first = 0; first < indices.elements(); first += length, next_point(row, rows)) {
    const auto locate = [size, stride, start = offset_of(row, strides), step = strides.back(),
                         index = indices.data<int64_t>() + first](int64_t i, int64_t& offset) {
      offset = start + i * step;
      return add_position(index[i], size, stride, offset);
    };
    if (!scatterer.add(length, locate)) return false;
  }
  return true;
}

bool scatter_slices(Evaluation& call, ScatterMethod method) {
  const Tensor indices = converted(call.input(1), DataType::Int64);
  const int64_t depth = indices.shape().back();
  if (depth == 0) return false;
  const Shape& sizes = call.output().shape();
  const Shape strides = sizes.strides();
  const auto locate = [depth, size = sizes.begin(), stride = strides.begin(),
                       index = indices.data<int64_t>()](int64_t i, int64_t& offset) {
    for (int64_t axis = 0; axis < depth; ++axis)
      if (!add_position(index[i * depth + axis], size[axis], stride[axis], offset)) return false;
    return true;
  };
  return Scatterer(call, method, strides[depth - 1]).add(indices.elements() / depth, locate);
}

}  // namespace

HostKernel prepare_scatter(const Preparation& with, const Op& op, const HostStep& step) {
  const auto* elements = op.as<op::ScatterElements>();
  const auto* slices = op.as<op::ScatterND>();
  if ((elements == nullptr && slices == nullptr) || with.program.type_of(step.inputs[1]) == DataType::UInt64)
    return nullptr;
  const ApplyUpdates apply =
      updates_for(slices != nullptr ? slices->mode : elements->mode, with.program.type_of(step.inputs[0]));
  if (apply == nullptr) return nullptr;
  const Tensor start = constant_input(with.program, step.inputs[0]);
  const auto is_zero = [](std::byte byte) { return byte == std::byte{0}; };
  const ScatterMethod method{
      apply, start.defined() && std::all_of(start.data(), start.data() + start.bytes(), is_zero)};
  if (slices != nullptr) return [method](Evaluation& call) { return scatter_slices(call, method); };
  return [method, axis = elements->axis](Evaluation& call) { return scatter_elements(call, method, axis); };
}

}  // namespace tickgraph::cpu
