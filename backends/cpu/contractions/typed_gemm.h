#pragma once

#include <cstdint>

/// Matmuls of Float64, Int32 and Int64. Strides count elements.
namespace tickgraph::cpu {

/// Some rows times panels of `depth` rows, whose columns are adjacent.
template <class T>
struct PanelProduct {
  const T* in = nullptr;
  int64_t in_row_stride = 0;
  int64_t in_column_stride = 0;
  const T* panels = nullptr;
  int64_t panel_row_stride = 0;
  /// How far a panel lies from the one before it, for each of that one's columns.
  int64_t panel_stride = 0;
  T* out = nullptr;
  int64_t out_row_stride = 0;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  /// Whether it adds to what is in `out`.
  bool continues = false;
};

template <class T>
struct TypedGemm {
  /// The rows that meet a panel at one time.
  int64_t block_rows = 0;
  /// The most columns of a panel.
  int64_t panel_width = 0;
  void (*multiply)(const PanelProduct<T>& product) = nullptr;
};

/// Integers wrap, so they are taken as unsigned.
struct TypedGemmRoutines : TypedGemm<double>, TypedGemm<uint32_t>, TypedGemm<uint64_t> {};

}  // namespace tickgraph::cpu
