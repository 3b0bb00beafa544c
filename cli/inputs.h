#pragma once

#include "arguments.h"
#include "files.h"

namespace tickgraph::cli {

enum class Missing { Refuse, Invent };

/// The inputs of the runs that `-i` and `--shape` describe.
struct InputSets {
  /// One, unless a folder of inputs was given.
  std::vector<Inputs> sets;
  /// The file or folder of each set, if there are several.
  std::vector<std::string> sources;
  /// Some input is random.
  bool invented = false;

  /// Throws unless there is just one.
  const Inputs& only() const;
  /// Runs set number `index`. An error says which set it was, or that the data was random.
  Outputs run(Session& session, size_t index, const RunOptions& options) const;
};

InputSets gather_inputs(const Model& model, const Arguments& arguments, Missing missing);

/// The files `PREFIX_0.pb`, `PREFIX_1.pb` and so on of a folder in ONNX's test layout. Each is for the port
/// that it names or else for the next one that has no default.
Inputs read_numbered_values(const Path& folder, const std::string& prefix, const std::vector<Port>& ports);

/// With the timeout, and cancelled by Ctrl-C.
RunOptions run_options(const Arguments& arguments);

}  // namespace tickgraph::cli
