#include <array>
#include <bit>

#include <tickgraph/backends/cuda/contractions/tiles.h>
#include <tickgraph/backends/cuda/device_sources.h>

namespace tickgraph::cuda {
namespace {

constexpr size_t kVectorBytes = 16;
constexpr size_t kWindowWords = 13;

bool is_within_reach(const BoundView& operand) {
  double reach = 0;
  double count = 1;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    reach += static_cast<double>(operand.shape[axis] - 1) * static_cast<double>(operand.strides[axis]);
    count *= static_cast<double>(operand.shape[axis]);
  }
  return reach < kMostTiledElements && count < kMostTiledElements;
}

}  // namespace

size_t TileShape::pipeline_bytes() const {
  return static_cast<size_t>(stages) * (rows + columns) * (bytes + kVectorBytes);
}

std::string TileShape::source() const {
  return text("tg_tile<", rows, ", ", columns, ", ", row_warps, ", ", column_warps, ", ", depth_warps, ", ",
              bytes, ", ", stages, '>');
}

std::optional<TiledProblem> TiledProblem::of(const Contraction& contraction, const DeviceTraits& device) {
  const std::array operands{&contraction.a, &contraction.b, &contraction.out, &contraction.addend};
  if (device.architecture < kOldestTiledArchitecture || contraction.out.shape.size() > 4 ||
      contraction.groups != 1 || (!contraction.window.empty() && !contraction.addend.is_dense()) ||
      !std::ranges::all_of(operands, [](const BoundView* operand) { return is_within_reach(*operand); }))
    return std::nullopt;
  TiledProblem problem;
  problem.type_ = contraction.type;
  problem.precision_ = contraction.precision;
  problem.bias_ = {contraction.bias};
  problem.low_ = contraction.low;
  problem.high_ = contraction.high;
  problem.b_is_constant_ = contraction.b_is_constant;
  problem.columns_ = contraction.out.shape.back();
  if (contraction.window.empty()) {
    problem.describe_matmul(contraction);
  } else {
    problem.describe_convolution(contraction);
  }
  return problem;
}

TiledProblem::TiledMatrices TiledProblem::matrices_of(const BoundView& operand, bool transposed) {
  const auto stride = [&](size_t from_end, int64_t if_single) {
    const size_t axis = operand.shape.size() - from_end;
    return from_end > operand.shape.size() || operand.shape[axis] == 1 ? if_single : operand.strides[axis];
  };
  return {operand, stride(transposed ? 1 : 2, 0), stride(transposed ? 2 : 1, 1), stride(4, 0), stride(3, 0)};
}

void TiledProblem::describe_matmul(const Contraction& matmul) {
  a_ = matrices_of(matmul.a, false);
  b_ = matrices_of(matmul.b, true);
  out_ = matrices_of(matmul.out, false);
  addend_ = matrices_of(matmul.addend, false);
  const std::vector<int64_t>& shape = matmul.out.shape;
  rows_ = shape[shape.size() - 2];
  depth_ = matmul.a.shape.back();
  inner_batch_ = shape.size() > 2 ? shape[shape.size() - 3] : 1;
  outer_batch_ = shape.size() > 3 ? shape.front() : 1;
}

void TiledProblem::describe_convolution(const Contraction& convolution) {
  const int64_t channels = convolution.a.shape.back();
  rows_ = Shape(convolution.out.shape).elements() / columns_;
  depth_ = Shape(convolution.b.shape).elements() / columns_;
  a_ = {convolution.a, channels, 1};
  b_ = {convolution.b, depth_, 1};
  out_ = {convolution.out, columns_, 1};
  addend_ = {convolution.addend, columns_, 1};
  window_ = {channels};
  if (convolution.window.size() == 1) window_.insert(window_.end(), {1, 1, 1, 1, 1, 0});
  for (size_t axis = 1; const WindowSizes& sizes : convolution.window) {
    window_.insert(window_.end(), {convolution.a.shape[axis], convolution.out.shape[axis],
                                   convolution.b.shape[axis], sizes.stride, sizes.dilation, sizes.padding});
    ++axis;
  }
}

bool TiledProblem::is_aligned(const TiledMatrices& matrices, size_t bytes) const {
  const auto strides = static_cast<size_t>(matrices.row | matrices.outer | matrices.inner);
  return (matrices.operand.byte_offset | strides * element_size(type_)) % bytes == 0;
}

bool TiledProblem::has_vectors_along_depth() const {
  return a_.step == 1 && b_.step == 1 && is_aligned(a_, kVectorBytes) && is_aligned(b_, kVectorBytes);
}

bool TiledProblem::has_vectors_along_columns() const {
  return b_.row == 1 && columns_ % 4 == 0 && is_aligned(out_, kVectorBytes) &&
         is_aligned({b_.operand, b_.step, b_.row, b_.outer, b_.inner}, kVectorBytes);
}

std::string TiledProblem::form_of(const TiledMatrices& matrices) const {
  if (matrices.step != 1) return "tg_form::transposed";
  return is_aligned(matrices, kVectorBytes) ? "tg_form::vectors" : "tg_form::scalars";
}

std::string tile_parts_source(DataType type, bool is_exact) {
  const char* math = type == DataType::Float16    ? "fp16"
                     : type == DataType::BFloat16 ? "bf16"
                     : is_exact                   ? "fp32"
                                                  : "tf32";
  return text("enum class tg_math { fp32, tf32, fp16, bf16 };\nconstexpr tg_math kMath = tg_math::", math,
              ";\ntypedef ", gpu::storage_type(type), " tg_element;\n", kTileSource);
}

void TiledProblem::append_arguments(const Launch& launch, std::vector<uint64_t>& words) const {
  const auto append = [&](std::initializer_list<int64_t> values) {
    words.insert(words.end(), values.begin(), values.end());
  };
  for (const TiledMatrices* matrices : {&a_, &b_, &out_, &addend_}) {
    words.push_back(argument(matrices->operand.address(launch)));
    append({matrices->row, matrices->step, matrices->outer, matrices->inner});
  }
  const size_t quad = 4 * element_size(type_);
  const bool aligned =
      columns_ % 4 == 0 && is_aligned(out_, quad) && is_aligned(addend_, quad) && is_aligned(bias_, quad);
  words.push_back(argument(bias_.operand.address(launch)));
  append({rows_, columns_, depth_, inner_batch_, std::bit_cast<int64_t>(low_), std::bit_cast<int64_t>(high_),
          b_is_constant_ ? 1 : 0, aligned ? 1 : 0});
  words.insert(words.end(), window_.begin(), window_.end());
  words.resize(words.size() + kWindowWords - window_.size());
}

}  // namespace tickgraph::cuda
