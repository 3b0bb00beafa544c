#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/bit_cast.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/cumulative.h>
#include <tickgraph/graph/ops/custom.h>
#include <tickgraph/graph/ops/detection.h>
#include <tickgraph/graph/ops/determinant.h>
#include <tickgraph/graph/ops/elementwise.h>
#include <tickgraph/graph/ops/fourier.h>
#include <tickgraph/graph/ops/indexing.h>
#include <tickgraph/graph/ops/layout.h>
#include <tickgraph/graph/ops/matmul.h>
#include <tickgraph/graph/ops/ordering.h>
#include <tickgraph/graph/ops/random.h>
#include <tickgraph/graph/ops/recurrent.h>
#include <tickgraph/graph/ops/reduction.h>
#include <tickgraph/graph/ops/registry.h>
#include <tickgraph/graph/ops/resize.h>
#include <tickgraph/graph/ops/sampling.h>
#include <tickgraph/graph/ops/sequence.h>
#include <tickgraph/graph/ops/strings.h>
#include <tickgraph/graph/ops/trees.h>
#include <tickgraph/graph/ops/vocabulary.h>
#include <tickgraph/graph/ops/window.h>

namespace tickgraph {

std::span<const Op> registered_ops() {
  using namespace op;
  // clang-format off
  static const std::vector<Op> ops{
      Constant{}, Identity{}, ShapeOf{}, Range{}, Assert{},
      Branch{}, Loop{}, Custom{},
      Elementwise{}, Cast{},
      Gather{}, GatherElements{}, GatherND{}, ScatterElements{}, ScatterND{},
      Reshape{}, Squeeze{}, Unsqueeze{}, Transpose{}, Expand{}, Tile{}, Slice{}, Concat{}, Split{}, Pad{},
      MatMul{}, QuantizedMatMul{},
      Recurrent{},
      Reduce{}, ArgReduce{}, Softmax{}, Normalize{},
      Resize{},
      SequenceMake{}, SequenceInsert{}, SequenceSet{}, SequenceErase{}, SequenceAt{}, SequenceLength{},
      SequenceSplit{}, SequenceConcat{}, OptionalNone{}, OptionalHas{}, OptionalGet{},
      Conv{}, ConvTranspose{}, Pool{},
      BitCast{}, Cumulative{}, NonMaxSuppression{}, Determinant{}, Dft{}, Random{},
      TopK{}, NonZero{}, Unique{},
      GridSample{}, RoiAlign{},
      StringConcat{}, StringSplit{}, StringCase{}, Lookup{}, CountNGrams{}, TreeEnsemble{},
  };
  // clang-format on
  return ops;
}

const Op* find_op(std::string_view name) {
  const auto found = std::ranges::find(registered_ops(), name, &Op::name);
  return found == registered_ops().end() ? nullptr : &*found;
}

}  // namespace tickgraph
