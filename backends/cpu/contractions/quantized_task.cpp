// Matmuls of bytes. The routine multiplies unsigned rows by signed weights, so an operand of the other kind
// has its top bit flipped and its zero point moved by 128.

#include <utility>

#include <tickgraph/backends/cpu/contractions/batch.h>
#include <tickgraph/backends/cpu/contractions/weights.h>
#include <tickgraph/backends/cpu/thread_pool.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cpu {
namespace {

constexpr uint8_t kTopBit = 0x80;

/// Lays `b` out as QuantizedGemm describes.
struct PanelPacker {
  int64_t width = 0;
  int64_t depth = 0;
  int64_t depth_stride = 0;
  int64_t column_stride = 0;
  uint8_t flip = 0;

  int64_t weight_bytes() const { return round_up<int64_t>(depth, 4) * width; }
  int64_t bytes() const { return weight_bytes() + 4 * width + static_cast<int64_t>(kBufferAlignment); }
  void operator()(const uint8_t* from, int64_t columns, int8_t* panel) const {
    std::fill_n(panel, bytes(), 0);
    auto* sums = reinterpret_cast<uint32_t*>(panel + weight_bytes());
    for (int64_t row = 0; row < depth; ++row, from += depth_stride) {
      int8_t* to = panel + row / 4 * 4 * width + row % 4;
      for (int64_t column = 0; column < columns; ++column)
        sums[column] += to[4 * column] = static_cast<int8_t>(from[column * column_stride] ^ flip);
    }
  }
  /// It reads the whole panel again, which pays only for one that serves many runs.
  void mark_if_small(int8_t* panel) const {
    int largest = 0;
    for (int64_t at = 0; at < weight_bytes(); at += 2)
      largest = std::max(largest, std::abs(panel[at]) + std::abs(panel[at + 1]));
    panel[weight_bytes() + 4 * width] = largest <= 128 ? 1 : 0;
  }
};

uint8_t flip_for(const Program& program, const View& view, DataType wanted) {
  return program.type_of(view) == wanted ? 0 : kTopBit;
}

class QuantizedTask final : public Task {
 public:
  /// `weights` is null unless `b` was packed beforehand.
  QuantizedTask(const Machine& machine, const Plan& plan, const MatMulStep& step, const Weights* weights)
      : machine_(machine),
        weights_(weights),
        batch_(plan, step),
        a_zero_(plan, step.a_zero, flip_for(*plan.program, step.a, DataType::UInt8)),
        b_zero_(plan, step.b_zero, flip_for(*plan.program, step.b, DataType::Int8)),
        packer_{machine.routines.panel_width, batch_.depth, batch_.b.row_stride, batch_.b.column_stride,
                b_zero_.flip},
        padded_depth_(round_up<int64_t>(batch_.depth, 4)) {
    const int threads =
        machine.threads_for_matmul(batch_.count, batch_.rows, padded_depth_ / 4, batch_.columns);
    partition_ = JobPartition::of(batch_, threads, kRowsPerJob, packer_.width);
    const int64_t rows = divide_up(batch_.rows, partition_.row_parts);
    const auto reserve = [&](size_t bytes) {
      return std::exchange(thread_bytes_, thread_bytes_ + round_up(bytes, kBufferAlignment));
    };
    reserve(rows * padded_depth_);
    terms_at_ = reserve(rows * sizeof(QuantizedGemm::RowTerms));
    zeros_at_ = reserve(packer_.width * sizeof(int32_t));
    panel_at_ = reserve(weights != nullptr ? 0 : packer_.bytes());
  }

  void run(Context& context) const override {
    machine_.pool.for_each(
        batch_.count * partition_.parts(), partition_.threads > 1, [&](int64_t job, int thread) {
          multiply(context, partition_.job(batch_, job), context.scratch() + thread * thread_bytes_);
        });
  }
  std::string name() const override { return "8-bit product"; }
  size_t scratch_bytes() const override {
    return thread_bytes_ * (partition_.threads > 1 ? machine_.threads : 1);
  }

 private:
  struct ZeroPoints {
    ZeroPoints(const Plan& plan, const View& view, uint8_t operand_flip)
        : first(address_of(plan, view)), stride(view ? plan.sizes(view.strides[0]) : 0), flip(operand_flip) {}

    template <class Byte>
    int32_t at(const Context& context, int64_t index) const {
      const auto* points = context.at<const uint8_t>(first);
      return static_cast<Byte>((points != nullptr ? points[index * stride] : 0) ^ flip);
    }

    Address first;
    int64_t stride;
    uint8_t flip;
  };

  void multiply(const Context& context, const JobPartition::Job& job, std::byte* scratch) const {
    const auto& [at, rows, columns] = job;
    auto* in = reinterpret_cast<uint8_t*>(scratch);
    auto* terms = reinterpret_cast<QuantizedGemm::RowTerms*>(scratch + terms_at_);
    auto* zeros = reinterpret_cast<int32_t*>(scratch + zeros_at_);
    auto* own_panel = reinterpret_cast<int8_t*>(scratch + panel_at_);
    for (int64_t i = 0; i < rows.size(); ++i) {
      const int32_t zero = a_zero_.at<uint8_t>(context, rows.first + i);
      const int32_t sum = machine_.routines.copy_byte_row(
          context.at<uint8_t>(batch_.a.first) + at.a + (rows.first + i) * batch_.a.row_stride,
          batch_.a.column_stride, batch_.depth, a_zero_.flip, in + i * padded_depth_);
      terms[i] = {zero, static_cast<int32_t>(sum - batch_.depth * zero)};
    }
    for (int64_t column = columns.first; column < columns.end; column += packer_.width) {
      const int64_t width = std::min(packer_.width, columns.end - column);
      for (int64_t i = 0; i < width; ++i) zeros[i] = b_zero_.at<int8_t>(context, column + i);
      const int8_t* panel = own_panel;
      if (weights_ != nullptr) {
        panel = weights_->get<int8_t>(context, {}) + column / packer_.width * packer_.bytes();
      } else {
        packer_(context.at<uint8_t>(batch_.b.first) + at.b + column * packer_.column_stride, width,
                own_panel);
      }
      int32_t* out =
          context.at<int32_t>(batch_.out.first) + at.out + rows.first * batch_.out.row_stride + column;
      machine_.routines.multiply_bytes(
          {in, terms, rows.size(), padded_depth_, panel, zeros, width, {out, batch_.out.row_stride}});
    }
  }

  const Machine& machine_;
  const Weights* weights_;
  Batch batch_;
  ZeroPoints a_zero_;
  ZeroPoints b_zero_;
  PanelPacker packer_;
  int64_t padded_depth_;
  JobPartition partition_;
  /// A thread's scratch memory starts with the rows.
  size_t terms_at_ = 0;
  size_t zeros_at_ = 0;
  size_t panel_at_ = 0;
  size_t thread_bytes_ = 0;
};

Weights pack_bytes(const Preparation& with, const View& b) {
  const PanelPacker packer{with.machine.routines.panel_width, b.shape[0].hint(), b.strides[0].hint(),
                           b.strides[1].hint(), flip_for(with.program, b, DataType::Int8)};
  const int64_t columns = b.shape[1].hint();
  const auto pack = [packer, columns](const std::byte* from, std::byte* to) {
    for (int64_t column = 0; column < columns; column += packer.width, to += packer.bytes()) {
      auto* panel = reinterpret_cast<int8_t*>(to);
      packer(reinterpret_cast<const uint8_t*>(from) + column * packer.column_stride,
             std::min(packer.width, columns - column), panel);
      packer.mark_if_small(panel);
    }
  };
  return {with, b, "bytes", {}, static_cast<size_t>(divide_up(columns, packer.width) * packer.bytes()), pack};
}

}  // namespace

TaskMaker prepare_quantized(const Preparation& with, const MatMulStep& step) {
  std::optional<Weights> weights;
  if (step.b.rank() == 2 && is_fixed(with.program, step.b)) weights = pack_bytes(with, step.b);
  return [&machine = with.machine, &step, weights](const Plan& plan) {
    return std::make_unique<QuantizedTask>(machine, plan, step, weights ? &*weights : nullptr);
  };
}

}  // namespace tickgraph::cpu
