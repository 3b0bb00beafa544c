#include <utility>

#include <tickgraph/backends/cpu/contractions/weights.h>
#include <tickgraph/base/checked.h>
#include <tickgraph/base/stop.h>

namespace tickgraph::cpu {
namespace {

/// As `Routines::pack` does for floats.
void pack_halves(const uint16_t* from, const WeightLayout& layout, int64_t columns, uint16_t* to,
                 int64_t stride) {
  for (int64_t row = 0; row < layout.depth; ++row, from += layout.depth_stride, to += stride) {
    if (layout.column_stride == 1) {
      std::copy_n(from, columns, to);
    } else {
      for (int64_t column = 0; column < columns; ++column) to[column] = from[column * layout.column_stride];
    }
    std::fill(to + columns, to + stride, 0);
  }
}

}  // namespace

Weights::Weights(const Preparation& with, const View& view, std::string_view recipe, const Tensor& scale,
                 size_t bytes, Pack pack)
    : halves_(half_routines(with.machine.routines, with.program.type_of(view))),
      bytes_(round_up(bytes, kBufferAlignment)),
      is_cold_(with.has_cold_weights),
      pack_(std::move(pack)) {
  if (!is_fixed(with.program, view)) return;
  const Tensor& source = with.program.buffers[view.buffer].constant;
  std::vector<Tensor> sources{source};
  if (scale.defined()) sources.push_back(scale);
  const std::string key = text("cpu ", recipe, ' ', with.machine.routines.name, ' ', view.offset.hint(),
                               hints(view.shape), hints(view.strides));
  packed_ = with.constants.get<Buffer>(key, std::move(sources), [&] {
    Buffer buffer = with.machine.allocator.allocate(AllocationShape::bytes(bytes_), nullptr, {"weights"});
    pack_(source.data() + view.offset.hint() * element_size(source.type()), buffer.data());
    return buffer;
  });
}

WeightLayout layout_of(const MatMulStep& step) {
  return {.depth = step.b.shape[0].hint(),
          .depth_stride = step.b.strides[0].hint(),
          .columns = step.b.shape[1].hint(),
          .column_stride = step.b.strides[1].hint()};
}

WeightLayout layout_of(const ConvStep& step) {
  const Shape shape = pinned(step.weights.shape);
  const Shape strides = pinned(step.weights.strides);
  const size_t in = step.transposed ? 0 : 1;
  const std::array per_group{shape[0] / step.groups, shape[1]};
  WeightLayout layout{.groups = step.groups,
                      .group_stride = per_group[0] * strides[0],
                      .depth = per_group[in],
                      .depth_stride = strides[in],
                      .columns = per_group[1 - in],
                      .column_stride = strides[1 - in]};
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    for (const int64_t outer : std::exchange(layout.tap_offsets, {}))
      for (int64_t tap = 0; tap < shape[axis]; ++tap)
        layout.tap_offsets.push_back(outer + tap * strides[axis]);
  }
  return layout;
}

Weights pack_panels(const Preparation& with, const View& view, const WeightLayout& layout, int64_t width,
                    const Tensor& scale) {
  const Routines& routines = with.machine.routines;
  const auto size = static_cast<int64_t>(element_size(with.program.type_of(view)));
  const bool is_stored = is_fixed(with.program, view);
  const auto pack = [&routines, layout, width, scale, size, is_stored](const std::byte* source,
                                                                       std::byte* to) {
    for (int64_t group = 0; group < layout.groups; ++group) {
      for (int64_t column = 0; column < layout.columns; column += width) {
        poll_stop(layout.rows() * width);
        const float* factors =
            scale.defined() ? scale.data<float>() + group * layout.columns + column : nullptr;
        const int64_t columns = std::min(width, layout.columns - column);
        const int64_t stride = round_up(columns, routines.lanes);
        auto* panel = reinterpret_cast<float*>(to);
        for (const int64_t tap : layout.tap_offsets) {
          const std::byte* from =
              source + (group * layout.group_stride + column * layout.column_stride + tap) * size;
          if (size == sizeof(float)) {
            routines.pack({reinterpret_cast<const float*>(from), layout.depth, columns, layout.depth_stride,
                           layout.column_stride},
                          factors, reinterpret_cast<float*>(to), stride);
          } else {
            pack_halves(reinterpret_cast<const uint16_t*>(from), layout, columns,
                        reinterpret_cast<uint16_t*>(to), stride);
          }
          to += layout.depth * stride * size;
        }
        if (is_stored && size == sizeof(float))
          routines.drop_denormals({panel, reinterpret_cast<float*>(to)});
      }
    }
  };
  const int64_t elements = layout.groups * layout.rows() * round_up(layout.columns, routines.lanes);
  const std::string recipe =
      text("panels ", width, ' ', layout.groups, ' ', layout.depth, ' ', layout.depth_stride);
  return {with, view, recipe, scale, static_cast<size_t>(elements * size), pack};
}

void copy_to_panels(const Routines& routines, const Matrix& from, const float* factors, float* to) {
  for (int64_t column = 0; column < from.columns; column += routines.panel_width) {
    const int64_t width = std::min(routines.panel_width, from.columns - column);
    routines.pack(
        {from.first + column * from.column_stride, from.rows, width, from.row_stride, from.column_stride},
        factors != nullptr ? factors + column : nullptr, to + column * from.rows,
        round_up(width, routines.lanes));
  }
}

void multiply_panels(const Routines& routines, Gemm gemm, const Weights& weights, const std::byte* packed,
                     int64_t first, float* scratch) {
  const HalfRoutines* halves = weights.halves();
  if (halves == nullptr) {
    gemm.weights = reinterpret_cast<const float*>(packed) + first;
    gemm.streams = true;
    gemm.is_cold = weights.is_cold();
    return routines.multiply(gemm);
  }
  const auto* panel = reinterpret_cast<const uint16_t*>(packed) + first;
  const Results all = gemm.results;
  if (all.rows <= std::min(halves->most_rows, all.line_length) && gemm.depth_runs.size() == 1 &&
      gemm.depth_runs.front().depth == gemm.depth) {
    gemm.in.first += gemm.depth_runs.front().offset;
    return halves->multiply(gemm, panel);
  }
  gemm.weights = scratch;
  for (int64_t column = 0; column < all.columns; column += routines.panel_width) {
    gemm.results = all.of_columns(column, std::min(routines.panel_width, all.columns - column));
    const int64_t width = divide_up(gemm.results.columns, routines.lanes) * routines.lanes;
    poll_stop(all.rows * gemm.depth * 2);
    halves->widen(panel, gemm.depth * width, scratch);
    panel += gemm.depth * width;
    gemm.upcoming = {reinterpret_cast<const uint8_t*>(panel), width * static_cast<int64_t>(sizeof(*panel))};
    routines.multiply(gemm);
  }
}

}  // namespace tickgraph::cpu
