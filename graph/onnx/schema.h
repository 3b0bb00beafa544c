#pragma once

#include <string_view>

namespace tickgraph::onnx_import {

/// The names that any version of an op's definition has, each followed by a space. They come from ONNX and,
/// for its own ops, from ONNX Runtime.
struct Schema {
  /// As `qualified_name` spells it.
  std::string_view op;
  std::string_view attributes;
  /// Only if some are optional.
  std::string_view inputs;

  bool has_attribute(std::string_view name) const;
  /// Empty if it is not known.
  std::string_view input_name(size_t index) const;
};

/// An op that is not known has no names.
Schema find_schema(std::string_view op);

/// Whether the attribute, on any op that does not read it, only restates a shape or advises the runtime.
bool never_changes_result(std::string_view attribute);

}  // namespace tickgraph::onnx_import
