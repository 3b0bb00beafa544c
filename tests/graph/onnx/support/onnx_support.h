#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <tickgraph/graph/load.h>
#include <tickgraph/runtime/session.h>
#include <tickgraph/tests/support/support.h>

namespace tickgraph::test {

/// The file of a model in ONNX's text syntax. Without a header it gets opset 21 and the usual domains.
std::string onnx_bytes(const std::string& source);
/// The op of each of the imported graph's origins, with its domain unless that is the standard one.
std::vector<std::string> qualified_ops(const std::string& bytes, const Graph& graph);
Graph import_bytes(const std::string& bytes, const LoadOptions& options = {});
Graph import_text(const std::string& source, const LoadOptions& options = {});

std::string bytes_of(const Tensor& tensor);
std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, const std::string& bytes);

/// The cases that ship with the onnx package, or those under TICKGRAPH_ONNX_CASES.
std::vector<std::filesystem::path> conformance_cases();

enum class Mode {
  Reference,
  Unoptimized,
  Optimized,
  /// Optimised, with the inputs' declared shapes dropped, so that every size is symbolic.
  Symbolic
};

/// A session on the device that TICKGRAPH_TEST_DEVICE names, by default the CPU.
class Runner {
 public:
  Runner(Graph graph, Mode mode);

  const Graph& graph() const { return model_.graph(); }
  /// Takes the inputs that have no default, in order.
  std::vector<Value> run(const std::vector<Value>& inputs);
  /// Of the node at that path, in the last run.
  NodeState state(const std::string& path) const;

 private:
  Model model_;
  Session session_;
};

/// As `tensor_mismatch`, for values of any kind.
std::string value_mismatch(const Value& actual, const Value& expected, double rtol, double atol);

}  // namespace tickgraph::test
