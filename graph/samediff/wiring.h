#pragma once

#include <tickgraph/graph/graph.h>
#include <tickgraph/graph/samediff/source.h>

/// How a file's nodes connect, and the loops that its frames stand for.
namespace tickgraph::samediff {

enum class Role { Variable, Op, Switch, Merge, Enter, Exit, NextIteration, LoopCond, LoopMerge };

/// An output of a vertex.
struct Port {
  int32_t vertex = kNone;
  int32_t index = 0;

  friend bool operator==(const Port&, const Port&) = default;
};

/// A node of the file or, after all of those, a variable that is no node's output.
struct Vertex {
  Role role = Role::Variable;
  const Variable* variable = nullptr;
  /// A LoopMerge has its Enter first and its NextIteration second.
  std::vector<Port> inputs;
  /// Control dependencies.
  std::vector<Port> waits;
  /// One for each output that the file names or reads. They are unique in the graph.
  std::vector<std::string> names;
  /// For each of those, whether anything reads it or waits for it.
  std::vector<bool> consumed;
};

struct Wiring {
  std::vector<Vertex> vertices;
  /// Those that the file declares.
  std::vector<Port> outputs;
};

/// Resolves ids and names. The result points into the model.
Wiring connect(const SourceModel& model);

std::string describe_vertex(const SourceModel& model, const Wiring& wiring, int32_t vertex);

struct LoopVariable {
  int32_t merge = kNone;
  /// The false side of its Switch, if an Exit takes that.
  Port last;
  std::vector<int32_t> exits;
};

/// The main graph, which comes first, or a loop.
struct LoopFrame {
  /// In an order in which they can run: vertices and, numbered on from the last of those, inner frames. A
  /// loop's Enter and Exit nodes run in the frame around it.
  std::vector<int32_t> steps;
  std::vector<LoopVariable> variables;
  Port predicate;
};

/// Throws InvalidModel for a cycle that is no loop and for frames that do not nest.
std::vector<LoopFrame> find_frames(const SourceModel& model, const Wiring& wiring);

}  // namespace tickgraph::samediff
