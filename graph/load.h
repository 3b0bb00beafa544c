#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <tickgraph/graph/graph.h>

namespace tickgraph {

/// A foreign node's attributes, by name.
using ForeignAttribute = std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>,
                                      std::vector<std::string>, Tensor>;
using ForeignAttributes = std::vector<std::pair<std::string, ForeignAttribute>>;

struct LoadOptions {
  bool verify_checksums = true;
  /// Gives the application's op for a node, or nothing. Importers ask it about ops that they do not know.
  std::function<std::optional<Op>(const std::string& domain, const std::string& name,
                                  const ForeignAttributes& attributes)>
      custom_op;
  /// Reads files into memory instead of mapping them, so that they may change afterwards.
  bool copy_weights = false;
};

/// Reads a `.tg`, ONNX or SameDiff file, told apart by content, or an exported decoder's folder, and verifies
/// it. Errors name the file.
Graph load_graph(const std::filesystem::path& path, const LoadOptions& options = {});
/// The same from memory. The graph may keep views of `bytes`, so they must have an owner.
Graph load_graph(const Buffer& bytes, const LoadOptions& options = {});

/// Writes a `.tg` file. Whatever goes wrong, `path` holds either its old content or all of the new.
void save_graph(const Graph& graph, const std::filesystem::path& path);

/// The functions of the `onnx` module.
struct OnnxModule {
  /// External data is looked for beside the model's absolute `path`, and is an error without one.
  Graph (*import_model)(const Buffer& bytes, const std::optional<std::filesystem::path>& path,
                        const LoadOptions& options);
  /// A serialised TensorProto, SequenceProto or OptionalProto, as `declared` says, and its name.
  std::pair<std::string, Value> (*read_value)(const Buffer& bytes, const DeclaredType& declared);
};

}  // namespace tickgraph
