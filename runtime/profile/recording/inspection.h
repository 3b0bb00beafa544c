#pragma once

#include <map>
#include <optional>

#include <tickgraph/runtime/session/session.h>

namespace tickgraph {

/// What a model holds and, once it has run, how it was planned.
struct Inspection {
  struct Port {
    std::string name;
    std::string type;
    bool has_default = false;
  };
  struct LiveValue {
    /// The node that first writes it.
    std::string node;
    DataType type = DataType::Undefined;
    size_t bytes = 0;
  };
  struct Planning {
    size_t plans = 0;
    size_t steps = 0;
    /// These are of the plan with the largest arena, since plans share one.
    size_t arena_bytes = 0;
    size_t lower_bound_bytes = 0;
    /// The largest first.
    std::vector<LiveValue> live_at_peak;
    std::vector<std::string> host_fallbacks;
  };

  std::string model;
  ModelMetadata metadata;
  std::string device;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  size_t nodes = 0;
  size_t branches = 0;
  size_t loops = 0;
  /// How many of the user's nodes have each op.
  std::map<std::string, size_t> ops;
  size_t weights = 0;
  size_t weight_bytes = 0;
  std::optional<Planning> planning;
};

Inspection inspect(const Graph& graph);
/// With the planning of its last run, if there was one. The caller fills in the device.
Inspection inspect(Session& session);

/// Each list shows its first `rows` entries, or all for 0.
std::string inspection_text(const Inspection& inspection, size_t rows);
std::string inspection_json(const Inspection& inspection);

}  // namespace tickgraph
