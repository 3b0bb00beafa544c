#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <tickgraph/graph/load.h>
#include <tickgraph/runtime/session/session.h>
#include <tickgraph/tests/support/support.h>

namespace tickgraph::test {

Graph import_bytes(const std::string& bytes, const LoadOptions& options = {});

std::string bytes_of(const Tensor& tensor);
std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, const std::string& bytes);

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
  /// Gives the named value. Inputs that are not named are left out.
  Tensor run(const std::vector<std::pair<std::string, Tensor>>& inputs, const std::string& output);
  /// Of the node with that path or, failing that, that name, in the last run.
  NodeState state(const std::string& node) const;
  std::vector<NodeState> states() const { return session_.node_states(); }

 private:
  Model model_;
  Session session_;
};

/// As `tensor_mismatch`, for values of any kind.
std::string value_mismatch(const Value& actual, const Value& expected, double rtol, double atol);

/// Collects the warnings that are logged while it lives.
class Warnings {
 public:
  Warnings();
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;
  ~Warnings();

  const std::string& lines() const { return lines_; }

 private:
  std::string lines_;
};

}  // namespace tickgraph::test
