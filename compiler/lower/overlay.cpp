#include <tickgraph/compiler/lower/overlay.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph {
namespace {

constexpr int64_t kWidestSmallBlock = 7;
/// Each takes a kernel.
constexpr int64_t kMostBlockCells = 64;

bool is_small_unit_matrix(Emitter& emit, const View& weights) {
  if (!is_fixed(emit.program(), weights)) return false;
  const int64_t cells = weights.shape[0].hint();
  if (cells > kMostBlockCells || !weights.shape[1].same(1) || !product(weights.shape).same(cells * cells))
    return false;
  const std::vector<double> values = to_reals(emit.constant_value(weights));
  for (int64_t i = 0; i < cells * cells; ++i)
    if (values[i] != (i % (cells + 1) == 0 ? 1 : 0)) return false;
  return true;
}

}  // namespace

View overlay_small_blocks(const LoweringContext& node, std::span<const op::WindowAxis> axes) {
  Emitter& emit = node.emit;
  const View& x = node.inputs[0];
  const bool has_short_runs = axes.back().kernel <= kWidestSmallBlock || axes.back().stride == 1;
  if (node.is_discrete_device || node.input(2) || !has_short_runs ||
      !is_small_unit_matrix(emit, node.inputs[1]))
    return {};
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim last = (x.shape[2 + i] - 1) * axes[i].stride + (axes[i].kernel - 1) * axes[i].dilation;
    if (!axes[i].pad_before.same(0) || last >= axes[i].output) return {};
  }

  const DataType type = arithmetic_type(node.type());
  const View image = emit.temporary(type, node.shape());
  emit.mark_rewritten(image.buffer);
  emit.copy(emit.constant(Tensor::zeros(type, {})), image);
  for (int64_t cell = 0; cell < node.inputs[1].shape[0].hint(); ++cell) {
    View window = image;
    int64_t rest = cell;
    for (size_t i = axes.size(); i-- > 0; rest /= axes[i].kernel)
      window =
          sliced(window, 2 + i, rest % axes[i].kernel * axes[i].dilation, x.shape[2 + i], axes[i].stride);
    KernelBuilder kernel(emit, window.shape);
    const ExprId sum = kernel.load(window);
    kernel.store(window, kernel.apply(ScalarOp::Add, sum, kernel.load(sliced(x, 1, cell, 1))));
    kernel.emit();
  }
  return emit_cast(emit, image, node.type());
}

}  // namespace tickgraph
