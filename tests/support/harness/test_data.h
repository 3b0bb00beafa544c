#pragma once

#include <tickgraph/graph/graph.h>
#include <tickgraph/tests/support/support.h>

/// Folders in ONNX's test layout.
namespace tickgraph::test {

/// Those of the third-party models, by name.
std::vector<std::filesystem::path> shared_model_folders();

/// The tensor in `<prefix><number>.pb`.
Value read_value(const std::filesystem::path& folder, const char* prefix, size_t number);
/// One for each of the graph's inputs; none for those that have a default.
std::vector<Value> read_inputs(const Graph& graph, const std::filesystem::path& folder);

}  // namespace tickgraph::test
