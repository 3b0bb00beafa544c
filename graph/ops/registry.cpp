#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/custom.h>
#include <tickgraph/graph/ops/layers/detection.h>
#include <tickgraph/graph/ops/layers/quantized_conv.h>
#include <tickgraph/graph/ops/layers/recurrent.h>
#include <tickgraph/graph/ops/layers/resize.h>
#include <tickgraph/graph/ops/layers/sampling.h>
#include <tickgraph/graph/ops/layers/window.h>
#include <tickgraph/graph/ops/math/bit_cast.h>
#include <tickgraph/graph/ops/math/block_quantized.h>
#include <tickgraph/graph/ops/math/cumulative.h>
#include <tickgraph/graph/ops/math/determinant.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/math/fourier.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/math/ordering.h>
#include <tickgraph/graph/ops/math/random.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/ml/patterns.h>
#include <tickgraph/graph/ops/ml/strings.h>
#include <tickgraph/graph/ops/ml/trees.h>
#include <tickgraph/graph/ops/ml/vocabulary.h>
#include <tickgraph/graph/ops/movement/cache_update.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/ops/movement/sequence.h>
#include <tickgraph/graph/ops/registry.h>

namespace tickgraph {

std::span<const Op> registered_ops() {
  using namespace op;
  // clang-format off
  static const std::vector<Op> ops{
      Constant{}, Identity{}, ShapeOf{}, Range{}, Assert{},
      Branch{}, Loop{}, Custom{},
      Elementwise{}, Cast{},
      Gather{}, GatherElements{}, GatherND{}, ScatterElements{}, ScatterND{}, CacheUpdate{},
      Reshape{}, Squeeze{}, Unsqueeze{}, Transpose{}, Expand{}, Tile{}, Slice{}, Concat{}, Split{}, Pad{},
      MatMul{}, QuantizedMatMul{}, BlockMatMul{}, BlockDequantize{},
      Recurrent{},
      Reduce{}, ArgReduce{}, Softmax{}, Normalize{},
      Resize{},
      SequenceMake{}, SequenceInsert{}, SequenceSet{}, SequenceErase{}, SequenceAt{}, SequenceLength{},
      SequenceSplit{}, SequenceConcat{}, OptionalNone{}, OptionalHas{}, OptionalGet{},
      Conv{}, ConvTranspose{}, QuantizedConv{}, Pool{},
      BitCast{}, Cumulative{}, NonMaxSuppression{}, Determinant{}, Dft{}, Random{},
      TopK{}, NonZero{}, Unique{},
      GridSample{}, RoiAlign{},
      StringConcat{}, StringSplit{}, StringCase{}, StringMatch{}, StringTokenize{},
      Lookup{}, CountNGrams{}, TreeEnsemble{},
  };
  // clang-format on
  return ops;
}

const Op* find_op(std::string_view name) {
  const auto found = std::ranges::find(registered_ops(), name, &Op::name);
  return found == registered_ops().end() ? nullptr : &*found;
}

}  // namespace tickgraph
