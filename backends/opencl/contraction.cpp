#include <numeric>

#include <tickgraph/backends/opencl/contraction.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::opencl {

constexpr std::string_view kSource =
#include <contraction_source.inc>
    ;

constexpr int64_t kThreads = 256;
constexpr int64_t kSmallTile = 64;
constexpr int64_t kDepth = 16;
constexpr size_t kLocalBytes = size_t{17} << 10;
constexpr size_t kBatchAxes = 3;

// These mirror the structs in contraction.cl. Strides count elements.
struct TileOperand {
  int64_t row = 0;
  int64_t column = 0;
  std::array<int64_t, kBatchAxes> batch{};
};

struct TileWindow {
  int32_t input = 1;
  int32_t output = 1;
  int32_t taps = 1;
  int32_t stride = 1;
  int32_t dilation = 1;
  int32_t pad = 0;
};

struct TileProblem {
  TileOperand a, b, bias, addend, out;
  int32_t m = 0, n = 0, k = 0;
  std::array<int32_t, kBatchAxes> batch{1, 1, 1};
  int32_t splits = 1, k_per_split = 0, has_bias = 0, has_addend = 0, channels = 1, unused = 0;
  TileWindow y, x;
  float low = 0, high = 0;
};

namespace {

int32_t narrow(int64_t size) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  if (std::abs(size) > kLimit)
    fail(ErrorCode::Unsupported, "a product's size, ", size, ", is past OpenCL's limit of ", kLimit);
  return static_cast<int32_t>(size);
}

int64_t count_of(int64_t size, int64_t piece) { return round_up(size, piece) / piece; }

TileOperand operand_of(std::span<const int64_t> strides) {
  const size_t batch_rank = strides.size() - 2;
  TileOperand operand{strides[batch_rank], strides[batch_rank + 1]};
  std::ranges::copy(strides.first(batch_rank), operand.batch.end() - batch_rank);
  return operand;
}

/// A dense copy of a strided window on `source`, times `scale` along its last axis.
Tensor gather_scaled(const Tensor& source, int64_t offset, const Shape& shape, const Shape& strides,
                     const Tensor& scale) {
  Tensor result = Tensor::allocate(DataType::Float32, shape);
  const int64_t width = shape.back();
  const int64_t step = strides.back();
  for (int64_t row = 0; row < result.elements() / width; ++row) {
    const float* from = source.data<float>() + offset;
    int64_t rest = row;
    for (size_t axis = shape.size() - 1; axis-- > 0; rest /= shape[axis])
      from += rest % shape[axis] * strides[axis];
    float* to = result.data<float>() + row * width;
    for (int64_t i = 0; i < width; ++i)
      to[i] = from[i * step] * (scale.defined() ? scale.data<float>()[i] : 1.0F);
  }
  return result;
}

PackedWeights pack_view(const Program& program, const View& view, const Tensor& scale, Constants& constants) {
  const Tensor& source = program.buffers[view.buffer].constant;
  const int64_t offset = view.offset.pin();
  const Shape shape = pinned(view.shape);
  const Shape strides = pinned(view.strides);
  std::vector<Tensor> sources{source};
  if (scale.defined()) sources.push_back(scale);
  return {constants.derived(text("packed ", offset, shape, strides), std::move(sources),
                            [&] { return gather_scaled(source, offset, shape, strides, scale); }),
          shape};
}

}  // namespace

struct Contractions::Call {
  Call(const Plan& plan, const View& input, const View& result, const Epilogue& epilogue,
       Constants& constants)
      : a(constants.locate(plan, input)),
        out(constants.locate(plan, result)),
        bias(epilogue.bias ? constants.locate(plan, epilogue.bias) : out),
        addend(epilogue.addend ? constants.locate(plan, epilogue.addend) : out) {
    problem.has_bias = epilogue.bias ? 1 : 0;
    problem.has_addend = epilogue.addend ? 1 : 0;
    problem.low = static_cast<float>(epilogue.low);
    problem.high = static_cast<float>(epilogue.high);
  }

  Location a, b, out, bias, addend;
  TileProblem problem;
  bool convolution = false;
};

/// Below this, a launch costs more than the arithmetic, and fusing with the neighbours saves more than tiles.
bool Contractions::is_worth_tiles(const DeviceTraits& device, int64_t m, int64_t n, int64_t k,
                                  int64_t batch) {
  if (device.largest_work_group < kThreads || device.local_bytes < kLocalBytes) return false;
  return m >= 8 && n >= 16 && k >= 8 &&
         static_cast<double>(m * n) * static_cast<double>(k * batch) >= 1 << 20;
}

bool Contractions::takes(const DeviceTraits& device, const Program& program, const MatMulStep& step) {
  const size_t batch_rank = step.out.rank() - 2;
  if (program.type_of(step.b) != DataType::Float32 || batch_rank > kBatchAxes) return false;
  const Shape out = hints(step.out.shape);
  const int64_t m = out[batch_rank];
  return is_worth_tiles(device, m, out.back(), step.a.shape.back().hint(), out.elements() / (m * out.back()));
}

bool Contractions::takes(const DeviceTraits& device, const Program& program, const ConvStep& step) {
  if (program.type_of(step.weights) != DataType::Float32 || step.transposed || step.axes.empty() ||
      step.axes.size() > 2 || !program.is_constant(step.weights)) {
    return false;
  }
  const Shape weights = hints(step.weights.shape);
  return is_worth_tiles(device, hints(step.out.shape).elements() / weights[0], weights[0] / step.groups,
                        weights.elements() / weights[0], step.groups);
}

PackedWeights Contractions::pack(const Program& program, const MatMulStep& step, Constants& constants) {
  if (!step.epilogue.scale.defined()) return {};
  View weights = step.b;
  for (size_t axis = 0; axis + 2 < weights.rank(); ++axis) {
    if (weights.strides[axis].same(0)) weights.shape[axis] = 1;
  }
  return pack_view(program, weights, step.epilogue.scale, constants);
}

PackedWeights Contractions::pack(const Program& program, const ConvStep& step, Constants& constants) {
  // From [M, C, taps...] to [taps..., C, M].
  View weights = step.weights;
  for (Dims* dims : {&weights.shape, &weights.strides}) {
    std::swap((*dims)[0], (*dims)[1]);
    std::ranges::rotate(*dims, dims->begin() + 2);
  }
  return pack_view(program, weights, step.epilogue.scale, constants);
}

BoundStep Contractions::bind(const Plan& plan, const MatMulStep& step, const PackedWeights& packed,
                             Constants& constants) {
  Call call(plan, step.a, step.out, step.epilogue, constants);
  TileProblem& problem = call.problem;
  const std::vector<int64_t> shape = plan.sizes(step.out.shape);
  const size_t batch_rank = shape.size() - 2;
  std::ranges::transform(std::span(shape).first(batch_rank), problem.batch.end() - batch_rank, narrow);
  problem.m = narrow(shape[batch_rank]);
  problem.n = narrow(shape.back());
  problem.k = narrow(plan.sizes(step.a.shape.back()));
  problem.a = operand_of(plan.sizes(step.a.strides));
  problem.out = operand_of(plan.sizes(step.out.strides));
  if (step.epilogue.addend) problem.addend = operand_of(plan.sizes(step.epilogue.addend.strides));
  if (!packed.shape.empty()) {
    Shape strides = packed.shape.strides();
    for (size_t axis = 0; axis < batch_rank; ++axis) strides[axis] *= packed.shape[axis] == 1 ? 0 : 1;
    call.b = packed.location;
    problem.b = operand_of(strides);
  } else {
    call.b = constants.locate(plan, step.b);
    problem.b = operand_of(plan.sizes(step.b.strides));
  }
  return tile(call);
}

BoundStep Contractions::bind(const Plan& plan, const ConvStep& step, const PackedWeights& packed,
                             Constants& constants) {
  Call call(plan, step.x, step.out, step.epilogue, constants);
  call.convolution = true;
  call.b = packed.location;
  TileProblem& problem = call.problem;
  const std::vector<int64_t> input = plan.sizes(step.x.shape);
  const std::vector<int64_t> output = plan.sizes(step.out.shape);
  const auto window = [&](size_t axis) -> TileWindow {
    const op::WindowAxis& along = step.axes[axis];
    return {narrow(input[axis + 1]), narrow(output[axis + 1]), narrow(along.kernel),
            narrow(along.stride),    narrow(along.dilation),   narrow(plan.sizes(along.pad_before))};
  };
  const bool has_lines = step.axes.size() == 2;
  if (has_lines) problem.y = window(0);
  problem.x = window(step.axes.size() - 1);
  problem.channels = narrow(input.back() / step.groups);
  problem.batch.back() = narrow(step.groups);
  problem.m = narrow(output[0] * problem.y.output * problem.x.output);
  problem.n = narrow(output.back() / step.groups);
  problem.k = narrow(packed.shape.elements() / output.back());
  problem.a = {input.back(), 1, {0, 0, problem.channels}};
  problem.b = problem.bias = problem.out = {output.back(), 1, {0, 0, problem.n}};
  if (step.epilogue.addend) {
    const std::vector<int64_t> strides = plan.sizes(step.epilogue.addend.strides);
    problem.addend = {strides[step.axes.size()], 1, {strides[0], has_lines ? strides[1] : 0, problem.n}};
  }
  return tile(call);
}

BoundStep Contractions::tile(Call& call) {
  TileProblem& problem = call.problem;
  const auto units = static_cast<int64_t>(device_.traits.compute_units);
  const int64_t batch =
      std::accumulate(problem.batch.begin(), problem.batch.end(), int64_t{1}, std::multiplies());
  const auto tiles_of = [&](int64_t side) {
    return batch * count_of(problem.m, side) * count_of(problem.n, side);
  };
  const bool large =
      std::min(problem.m, problem.n) >= 2 * kSmallTile && tiles_of(2 * kSmallTile) >= 2 * units;
  const int64_t side = large ? 2 * kSmallTile : kSmallTile;
  const int64_t tiles = narrow(tiles_of(side));

  // With too few tiles to fill the device, groups share out k, and a second kernel adds up their sums.
  const int64_t wanted =
      std::clamp<int64_t>(2 * units / tiles, 1, std::max<int64_t>(problem.k / (4 * kDepth), 1));
  problem.k_per_split = narrow(round_up(count_of(problem.k, wanted), kDepth));
  problem.splits = narrow(count_of(problem.k, problem.k_per_split));

  const std::string definitions =
      text("#define QUADS ", side / kSmallTile, "\n#define CONVOLUTION ", call.convolution ? 1 : 0,
           "\n#define B_ALONG_K ", problem.b.column == 1 ? 0 : 1, '\n');
  std::vector<KernelRef>& kernels = variants_[definitions];
  if (kernels.empty()) {
    kernels = device_.builder.build(text(definitions, kSource),
                                    std::array<std::string, 2>{"contract", "gather_splits"});
  }

  const bool split = problem.splits > 1;
  const std::vector<Argument> finishing{by_value(problem), call.bias, call.addend, call.out,
                                        split ? RunMemory::Workspace : RunMemory::None};
  std::vector<Argument> contracting = finishing;
  contracting.insert(contracting.end(), {call.a, call.b});
  BoundStep bound{
      {{kernels[0], static_cast<size_t>(tiles * problem.splits), kThreads, std::move(contracting)}},
      text(call.convolution ? "tiled convolution " : "tiled product ", side, 'x', side)};
  if (split) {
    const int64_t outputs = batch * problem.m * problem.n;
    bound.launches.push_back(
        {kernels[1], static_cast<size_t>(count_of(outputs, kThreads)), kThreads, finishing});
    bound.description += text(", ", problem.splits, " splits");
    bound.workspace_bytes = outputs * problem.splits * sizeof(float);
  }
  return bound;
}

}  // namespace tickgraph::opencl
