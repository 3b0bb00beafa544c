#pragma once

#include <tickgraph/tests/graph/support/graph_support.h>

namespace tickgraph::test {

/// The file of a model in ONNX's text syntax. Without a header it gets opset 21 and the usual domains.
std::string onnx_bytes(const std::string& source);
/// The op of each of the imported graph's origins, with its domain unless that is the standard one.
std::vector<std::string> qualified_ops(const std::string& bytes, const Graph& graph);
Graph import_text(const std::string& source, const LoadOptions& options = {});

/// The cases that ship with the onnx package, or those under TICKGRAPH_ONNX_CASES.
std::vector<std::filesystem::path> conformance_cases();

inline Tensor floats(const std::vector<float>& values) { return Tensor::vector(values); }

}  // namespace tickgraph::test
