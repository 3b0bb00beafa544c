#pragma once

#include <memory>
#include <vector>

#include <tickgraph/base/mutex.h>
#include <tickgraph/program/backend.h>

namespace tickgraph {

class Engine;

struct EngineOptions {
  BackendOptions backend;
  /// Off, nothing is fused and only small values are folded.
  bool optimize = true;
  /// Runs each node's reference kernel on the host and compiles nothing: the judge for tests.
  bool reference = false;
  /// A test may put a stand-in for the device here.
  std::unique_ptr<Backend> (*make_backend)(const BackendOptions& options) = create_backend;

  friend bool operator==(const EngineOptions&, const EngineOptions&) = default;
};

/// A verified graph, and the weights and plans that its sessions share. Thread-safe.
class Model {
 public:
  explicit Model(Graph graph) : graph_(std::make_shared<const Graph>(std::move(graph))) {}

  const Graph& graph() const { return *graph_; }
  const std::shared_ptr<const Graph>& shared_graph() const { return graph_; }
  /// Sessions with equal options get the same engine, except that a memory limit is each session's own.
  std::shared_ptr<Engine> engine(const EngineOptions& options);

 private:
  std::shared_ptr<const Graph> graph_;
  Mutex mutex_;
  std::vector<std::weak_ptr<Engine>> engines_;
};

}  // namespace tickgraph
