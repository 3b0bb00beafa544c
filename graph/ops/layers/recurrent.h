#pragma once

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

enum class Cell { Rnn, Gru, Lstm };
enum class Direction { Forward, Reverse, Both };

inline int64_t gate_count(Cell cell) { return cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1; }

/// (x, w, r, bias?, lengths?, h?, c?, peepholes?) gives (y, last h, last c), with the shapes and gate
/// order of ONNX's RNN, GRU and LSTM in their time-major layout.
struct Recurrent {
  static constexpr OpTraits kTraits{.name = "Recurrent", .min_inputs = 3, .max_inputs = 8, .max_outputs = 3};
  Cell cell = Cell::Lstm;
  Direction direction = Direction::Forward;
  bool linear_before_reset = false;
  bool input_forget = false;
  /// Bounds on what enters an activation, and on the LSTM's cell state. 0 means none.
  double clip = 0;
  double cell_clip = 0;
  /// By their ONNX names, for each direction in turn. Empty for the usual sigmoid and tanh.
  std::vector<std::string> activations;
  /// One of each for every activation.
  std::vector<double> alphas;
  std::vector<double> betas;

  void fields(FieldVisitor& visit);
  void validate() const;
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
