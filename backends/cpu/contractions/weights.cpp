#include <tickgraph/backends/cpu/contractions/weights.h>
#include <tickgraph/base/checked.h>
#include <tickgraph/base/stop.h>

namespace tickgraph::cpu {

Weights::Weights(const Preparation& with, const View& view, std::string_view recipe, const Tensor& scale,
                 size_t bytes, Pack pack)
    : bytes_(round_up(bytes, kBufferAlignment)), pack_(std::move(pack)) {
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

Weights pack_panels(const Preparation& with, const View& view, const WeightLayout& layout, int64_t width,
                    const Tensor& scale) {
  const Routines& routines = with.machine.routines;
  const auto pack = [&routines, layout, width, scale](const std::byte* source, std::byte* packed) {
    auto* to = reinterpret_cast<float*>(packed);
    for (int64_t group = 0; group < layout.groups; ++group) {
      for (int64_t column = 0; column < layout.columns; column += width) {
        poll_stop(layout.rows() * width);
        const float* from = reinterpret_cast<const float*>(source) + group * layout.group_stride +
                            column * layout.column_stride;
        const float* factors =
            scale.defined() ? scale.data<float>() + group * layout.columns + column : nullptr;
        const int64_t columns = std::min(width, layout.columns - column);
        const int64_t stride = round_up(columns, routines.lanes);
        for (const int64_t tap : layout.tap_offsets) {
          routines.pack({from + tap, layout.depth, columns, layout.depth_stride, layout.column_stride},
                        factors, to, stride);
          to += layout.depth * stride;
        }
      }
    }
  };
  const int64_t floats = layout.groups * layout.rows() * round_up(layout.columns, routines.lanes);
  const std::string recipe =
      text("panels ", width, ' ', layout.groups, ' ', layout.depth, ' ', layout.depth_stride);
  return {with, view, recipe, scale, floats * sizeof(float), pack};
}

Weights pack_pairs(const Preparation& with, const View& view, const WeightLayout& layout,
                   const Tensor& scale) {
  const Routines& routines = with.machine.routines;
  const int64_t pairs = divide_up(layout.depth, 2);
  const auto pack = [&routines, layout, pairs, scale](const std::byte* from, std::byte* to) {
    std::vector<float> panel(layout.depth * routines.panel_width);
    for (int64_t column = 0; column < layout.columns; column += routines.panel_width) {
      poll_stop(layout.depth * routines.panel_width);
      const int64_t columns = std::min(routines.panel_width, layout.columns - column);
      const int64_t stride = round_up(columns, routines.lanes);
      routines.pack({reinterpret_cast<const float*>(from) + column * layout.column_stride, layout.depth,
                     columns, layout.depth_stride, layout.column_stride},
                    scale.defined() ? scale.data<float>() + column : nullptr, panel.data(), stride);
      routines.pair_rows(panel.data(), layout.depth, stride, reinterpret_cast<float*>(to) + column * pairs);
    }
  };
  return {with, view, "pairs", scale, pairs * round_up(layout.columns, routines.lanes) * sizeof(float), pack};
}

}  // namespace tickgraph::cpu
