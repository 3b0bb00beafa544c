#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include <tickgraph/backends/cuda/megakernel/matvec.h>
#include <tickgraph/backends/cuda/megakernel/phases.h>

namespace tickgraph::cuda {
namespace {

constexpr int64_t kVectorBytes = 16;
constexpr size_t kMostStagedBytes = 24 << 10;

// Rates of one processor of an H100, in a nanosecond.
constexpr double kMemoryBytesPerNs = 21;
constexpr double kSharedBytesPerNs = 200;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

int64_t vector_bytes_of(const op::BlockFormat& format) {
  return std::gcd(format.block_bytes(), kVectorBytes);
}

struct ThreadShape {
  int64_t lanes = 0;
  int64_t columns = 0;
  int64_t batch = 0;
};

/// What it costs a warp to multiply a vector of weights by one row, in cycles of its scheduler and of shared
/// memory. A second column needs no more from shared memory.
struct VectorCost {
  int64_t arithmetic = 0;
  int64_t reading = 0;
};

/// The weights' type is Undefined for blocks of codes.
VectorCost vector_cost(DataType left, DataType weights, int64_t elements) {
  if (left == weights) return {8, 4};
  return {(weights == DataType::Undefined ? 5 : 4) * elements / 2, elements};
}

/// The quickest, by an estimate in cycles.
ThreadShape choose_threads(int64_t own_columns, int64_t vectors, int64_t rows, VectorCost vector,
                           int threads) {
  constexpr int64_t kSchedulers = 4;
  constexpr int64_t kWaitCycles = 600;
  constexpr int64_t kShuffleCycles = 25;
  ThreadShape best;
  int64_t best_cycles = INT64_MAX;
  for (const int64_t columns : {1, 2}) {
    // Eight lanes read a whole line, and hold a result for each of up to eight rows.
    for (const int64_t lanes : {32, 16, 8}) {
      const int64_t chunks = divide_up(divide_up(vectors, lanes), kMostVectors / columns);
      const int64_t batch = divide_up(vectors, lanes * chunks);
      const int64_t warps = divide_up(own_columns * lanes, 32 * columns);
      const int64_t passes = divide_up(warps, threads / 32) * chunks;
      // A warp that has a scheduler to itself can use about every second cycle.
      const int64_t arithmetic =
          std::max<int64_t>(divide_up(warps, kSchedulers), 2) * columns * vector.arithmetic;
      const int64_t cycles =
          (passes - 1) * kWaitCycles + rows * (chunks * batch * std::max(arithmetic, warps * vector.reading) +
                                               passes * std::countr_zero<uint64_t>(lanes) * kShuffleCycles);
      if (cycles < best_cycles)
        std::tie(best_cycles, best) = std::pair(cycles, ThreadShape{lanes, columns, batch});
    }
  }
  return best;
}

std::string float_source(double value) {
  return gpu::constant_source({.type = DataType::Float32, .real = value});
}

}  // namespace

bool is_matvec_kind(const Work& work) {
  return std::holds_alternative<MatMulStep>(work) || std::holds_alternative<BlockMatMulStep>(work);
}

size_t staged_row_bytes(const BlockMatMulStep& step) {
  const int64_t vector_bytes = vector_bytes_of(step.format);
  return sizeof(float) * (step.codes.shape[1].hint() / vector_bytes) *
         (vector_bytes * step.format.codes_per_byte() + 4);
}

MatVec::MatVec(const Program& program, const Work& work, const std::function<int64_t(const Dim&)>& most_of)
    : program_(program), blocks_(std::get_if<BlockMatMulStep>(&work)) {
  if (blocks_ != nullptr) {
    std::tie(a, out, epilogue_) = std::tuple(blocks_->a, blocks_->out, &blocks_->epilogue);
  } else {
    const auto& step = std::get<MatMulStep>(work);
    std::tie(a, out, epilogue_) = std::tuple(step.a, step.out, &step.epilogue);
    weight_type_ = program.type_of(step.b);
  }
  rows = most_of(a.shape[0]);
  depth = a.shape[1].hint();
  columns = out.shape[1].hint();
}

int64_t MatVec::column_bytes() const {
  return blocks_ != nullptr ? blocks_->codes.shape[1].hint()
                            : depth * static_cast<int64_t>(element_size(weight_type_));
}

double MatVec::memory_ns(const DeviceTraits& device) const {
  return static_cast<double>(columns * column_bytes()) / kMemoryBytesPerNs / device.processors;
}

double MatVec::arithmetic_ns(const DeviceTraits& device) const {
  // Each weight meets an element of each row, which comes from shared memory.
  const size_t element_bytes = element_size(program_.type_of(a));
  return static_cast<double>(rows * depth * columns * element_bytes) / kSharedBytesPerNs / device.processors;
}

int64_t MatVec::rows_at_once() const {
  if (blocks_ == nullptr) return rows;
  return std::clamp<int64_t>(static_cast<int64_t>(kMostStagedBytes / staged_row_bytes(*blocks_)), 1, rows);
}

size_t MatVec::scratch_bytes() const {
  return blocks_ != nullptr ? rows_at_once() * staged_row_bytes(*blocks_) : 0;
}

std::string MatVec::weights_type() const {
  if (blocks_ == nullptr) return text("tg_plain_weights<", real_type(weight_type_), ", ", depth, '>');
  const op::BlockFormat& format = blocks_->format;
  const View& zeros = blocks_->zeros;
  const int64_t vector_bytes = vector_bytes_of(format);
  return text("tg_block_weights<", format.bits, ", ", vector_bytes, ", ", format.block_bytes() / vector_bytes,
              ", ", blocks_->scales.shape[1].hint(), ", ", real_type(program_.type_of(blocks_->scales)), ", ",
              !zeros                                       ? "tg_middle_zero"
              : program_.type_of(zeros) == DataType::UInt8 ? "tg_packed_zero"
                                                           : real_type(program_.type_of(zeros)),
              '>');
}

std::string MatVec::finish_source(MegaOperands& operands) const {
  const auto element = [&](const View& view) {
    return text(operands.pointer(view, real_type(program_.type_of(view))), '[',
                view.rank() == 2 && rows > 1
                    ? text("(first_row + row) * ", operands.size(view.strides[0]), " + ")
                    : "",
                "column]");
  };
  std::string source = "[&](int row, int column, float sum) {\n";
  if (epilogue_->bias && !loads_bias()) source += text("sum += tg_real(", element(epilogue_->bias), ");\n");
  if (epilogue_->addend) source += text("sum += tg_real(", element(epilogue_->addend), ");\n");
  if (epilogue_->low > -INFINITY)
    source += text("sum = tg_larger(sum, ", float_source(epilogue_->low), ");\n");
  if (epilogue_->high < INFINITY)
    source += text("sum = tg_smaller(sum, ", float_source(epilogue_->high), ");\n");
  return text(source, "tg_assign(", element(out), ", sum);\n}");
}

MatVec::Source MatVec::source(BufferId packed, const Slices& slices, int threads, MegaOperands& operands,
                              MegaSizes& sizes) const {
  const int64_t parts = slices.parts / rows;
  const int64_t vector_bytes = blocks_ != nullptr ? vector_bytes_of(blocks_->format) : kVectorBytes;
  const int64_t vectors = column_bytes() / vector_bytes;
  const auto [lanes, columns_at_once, batch] =
      choose_threads(parts * slices.slice, vectors, rows_at_once(),
                     vector_cost(program_.type_of(a), weight_type_, depth / vectors), threads);
  const auto stored = [&](const View& view) {
    return view ? operands.device_address(view.buffer) : "nullptr";
  };
  const std::string_view bias_type =
      loads_bias() ? real_type(program_.type_of(epilogue_->bias)) : "tg_no_bias";
  const std::string members =
      text("{{",
           blocks_ != nullptr
               ? text(stored(blocks_->codes), ", ", stored(blocks_->scales), ", ", stored(blocks_->zeros))
               : operands.device_address(packed),
           "}, ",
           loads_bias() ? text("(const char*)((const ", bias_type, "*)", stored(epilogue_->bias), " + ",
                               operands.size(epilogue_->bias.offset), ')')
                        : "nullptr",
           '}');

  const int64_t row_stride = rows > 1 ? sizes(a.strides[0]) : 0;
  const int64_t stride = sizes(a.strides[1]);
  const bool aligned = stride == 1 && row_stride % 8 == 0 && depth % 8 == 0 && a.offset.is_multiple_of(8);
  const std::string_view left_type = real_type(program_.type_of(a));
  const std::string matvec =
      text("tg_matvec<", weights_type(), ", ", bias_type, ", ", parts, ", ", slices.period, ", ",
           slices.slice, ", ", lanes, ", ", columns_at_once, ", ", batch, '>', members);
  const std::string start = matvec + ".start(batch);\n";
  std::string left =
      text("tg_rows<", left_type, ", ", row_stride, ", ", stride, ", ", aligned ? "true" : "false", ">{",
           operands.pointer(a, left_type), " + first_row * ", row_stride, '}');
  std::string pass;
  if (blocks_ != nullptr) {
    pass = text(weights_type(), "::stage<", depth, ">(", left, ", rows, (float*)", operands.scratch_address(),
                ");\n");
    left = text("(const float*)", operands.scratch_address());
  }
  pass += text(matvec, ".run(batch, ", left, ", rows, ", finish_source(operands), ");\n");
  const std::string all_rows = "(int)" + operands.size(a.shape[0]);
  if (rows_at_once() == rows)
    return {start, text("{\nconst int first_row = 0, rows = ", all_rows, ";\n", pass, "}\n")};
  return {start, text("#pragma unroll 1\nfor (int first_row = 0; first_row < ", all_rows, "; first_row += ",
                      rows_at_once(), ") {\nconst int rows = min(", all_rows, " - first_row, ",
                      rows_at_once(), ");\nif (first_row > 0) {\n", start, "TG_SYNC();\n}\n", pass, "}\n")};
}

std::string MatVec::prefetch_source(BufferId packed, const Slices& slices, MegaOperands& operands,
                                    int64_t& bytes_left) const {
  const int64_t parts = slices.parts / rows;
  const int64_t ahead = std::min(slices.slice, divide_up(bytes_left / parts, column_bytes()));
  if (ahead <= 0) return {};
  const auto prefetch = [&](BufferId buffer, int64_t bytes) {
    return text("tg_prefetch_columns(", operands.device_address(buffer), ", ", bytes, ", ", parts, ", ",
                slices.period, ", ", slices.slice, ", ", ahead * bytes, ");\n");
  };
  bytes_left -= parts * ahead * column_bytes();
  if (blocks_ == nullptr) return prefetch(packed, column_bytes());
  std::string source;
  for (const View* view : {&blocks_->codes, &blocks_->scales, &blocks_->zeros}) {
    if (*view)
      source += prefetch(view->buffer,
                         view->shape[1].hint() * static_cast<int64_t>(element_size(program_.type_of(*view))));
  }
  return source;
}

}  // namespace tickgraph::cuda
