#include <tickgraph/compiler/lower/overlay.h>

namespace tickgraph {

bool has_small_blocks(std::span<const op::WindowAxis> axes) {
  constexpr int64_t kWidestBlock = 7;
  // Each takes a kernel.
  constexpr double kMostCells = 64;
  double cells = 1;
  for (const op::WindowAxis& axis : axes) cells *= static_cast<double>(axis.kernel);
  return cells <= kMostCells && (axes.back().kernel <= kWidestBlock || axes.back().stride == 1);
}

View overlay_blocks(const LoweringContext& node, const View& blocks, std::span<const op::WindowAxis> axes) {
  Emitter& emit = node.emit;
  const DataType type = arithmetic_type(node.type());
  const View image = emit.temporary(type, node.shape());
  emit.mark_rewritten(image.buffer);
  View start = node.input(2) ? emit_cast(emit, node.input(2), type) : emit.constant(Tensor::zeros(type, {1}));
  for (size_t i = 0; i < axes.size(); ++i) start = with_axis(start, start.rank());
  emit.copy(start, image);

  for (int64_t cell = 0; cell < blocks.shape[2].hint(); ++cell) {
    View from = selected(blocks, 2, cell);
    View to = image;
    int64_t rest = cell;
    for (size_t i = axes.size(); i-- > 0; rest /= axes[i].kernel) {
      // The pixels whose cell lands inside the image.
      const op::WindowAxis& axis = axes[i];
      const Dim offset = rest % axis.kernel * axis.dilation - axis.pad_before;
      const Dim first = offset < 0 ? ceil_div(0 - offset, axis.stride) : 0;
      const Dim room = axis.output - offset;
      const Dim end = room > 0 ? std::min(from.shape[2 + i], ceil_div(room, axis.stride)) : 0;
      const Dim count = end > first ? end - first : 0;
      from = sliced(from, 2 + i, first, count);
      to = sliced(to, 2 + i, offset + first * axis.stride, count, axis.stride);
    }
    if (is_empty(to.shape)) continue;
    KernelBuilder kernel(emit, to.shape);
    const ExprId sum = kernel.load(to);
    kernel.store(to, kernel.apply(ScalarOp::Add, sum, kernel.load(from)));
    kernel.emit();
  }
  return emit_cast(emit, image, node.type());
}

}  // namespace tickgraph
