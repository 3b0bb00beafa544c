#pragma once

#include <tickgraph/backends/cpu/contractions/integer_gemm.h>
#include <tickgraph/backends/cpu/contractions/weights.h>

/// What the tasks of 8-bit matmuls and convolutions share. The routines multiply unsigned inputs by signed
/// weights, so an operand of the other kind has its top bit flipped and its zero point moved by 128.
namespace tickgraph::cpu {

/// What turns the view's bytes into those of `wanted`, by XOR.
uint8_t flip_for(const Program& program, const View& view, DataType wanted);

/// An operand's zero points, as they are after its flip.
class ZeroPoints {
 public:
  ZeroPoints(const Plan& plan, const View& points, const View& operand, DataType wanted);

  uint8_t flip() const { return flip_; }
  bool is_uniform() const { return stride_ == 0; }
  int32_t at(const Context& context, int64_t index) const {
    const auto* points = context.at<const uint8_t>(first_);
    const auto byte = static_cast<uint8_t>((points != nullptr ? points[index * stride_] : 0) ^ flip_);
    return is_signed_ ? static_cast<int8_t>(byte) : byte;
  }
  /// Writes those of the range. Gives `to`, or null if all are zero.
  const int32_t* unless_zero(const Context& context, Range range, int32_t* to) const;

 private:
  Address first_;
  int64_t stride_;
  uint8_t flip_;
  bool is_signed_;
};

/// A Requantization and an Epilogue, bound to their sizes.
class BoundRequantization {
 public:
  BoundRequantization(const Plan& plan, const View& out, const Requantization& requantization,
                      const Epilogue& epilogue);

  /// Rows that start at these elements of the result and the addend, with strides in elements.
  struct Placement {
    int64_t first = 0;
    int64_t stride = 0;
    int64_t line_stride = 0;
  };
  /// The caller fills in the counts.
  IntegerResults results(const Context& context, const Placement& out, const Placement& addend) const;

 private:
  Address out_;
  DataType type_;
  Address sum_bias_;
  Address factor_;
  int64_t factor_stride_;
  bool rounds_;
  float zero_;
  BoundEpilogue epilogue_;
};

/// Weights as panels, which integer_gemm.h describes. Each tap starts a new quad.
class IntegerPanels {
 public:
  IntegerPanels(const Routines& routines, WeightLayout layout, uint8_t flip);

  int64_t quads() const { return quads_; }
  /// Where the panel that starts at this column of a group lies.
  int64_t offset(int64_t group, int64_t column) const {
    return group * group_bytes_ + column / routines_.panel_width * panel_bytes_;
  }
  /// The room that any one panel needs.
  int64_t panel_bytes() const { return panel_bytes_ + slack_bytes(); }
  /// `from` is the weights' first element.
  void pack_panel(const uint8_t* from, int64_t group, int64_t column, int8_t* panel) const;
  /// All the panels.
  Weights pack(const Preparation& with, const View& view) const;

 private:
  /// What may be read past the last panel.
  int64_t slack_bytes() const {
    return routines_.has_byte_tiles ? kAmxSide * kQuad * routines_.panel_width : 0;
  }

  const Routines& routines_;
  WeightLayout layout_;
  uint8_t flip_;
  int64_t quads_;
  int64_t panel_bytes_;
  int64_t group_bytes_;
};

/// Multiplies rows by the panels of one group, and works out what the weights' zero points ask for.
class PanelMultiplier {
 public:
  /// `scratch` has room for `scratch_bytes`.
  PanelMultiplier(const Routines& routines, const IntegerRows& rows, int64_t quads,
                  const IntegerResults& results, std::byte* scratch);
  static size_t scratch_bytes(const Routines& routines, int64_t rows, int64_t quads);

  /// `columns` are the panel's, among those of the results and of the zero points.
  void multiply(const Context& context, const int8_t* panel, const ZeroPoints& zeros, Range columns);

 private:
  const Routines& routines_;
  const IntegerRows& rows_;
  int64_t quads_;
  const IntegerResults& results_;
  float* staged_ = nullptr;
  int32_t* column_zeros_;
  int32_t* row_sums_;
  bool has_row_sums_ = false;
};

}  // namespace tickgraph::cpu
