#pragma once

#include <deque>
#include <mutex>

#include "options.h"
#include "value.h"

namespace tickgraph::ort {

struct WantedOutput {
  const char* name = nullptr;
  /// The caller's tensor to write into, or null.
  const OrtValue* buffer = nullptr;
  /// Whether a result with no buffer is to stay on the session's device.
  bool stays_on_device = false;
};

using NamedInput = std::pair<const char*, const OrtValue*>;

}  // namespace tickgraph::ort

/// Any number of threads may run it at once. It keeps as many of our sessions as have ever run together.
struct OrtSession {
 public:
  struct Described {
    std::string name;
    OrtTypeInfo type;
  };
  using Ports = std::vector<Described>;

  OrtSession(tickgraph::Model model, OrtSessionOptions options);

  /// One result for each output.
  std::vector<OrtValue> run(std::span<const tickgraph::ort::NamedInput> given,
                            std::span<const tickgraph::ort::WantedOutput> wanted,
                            const OrtRunOptions* options);
  /// Writes the trace of the runs so far, and gives its path. Empty unless profiling is on.
  std::string end_profiling();

  const tickgraph::Model& model() const { return model_; }
  const OrtSessionOptions& options() const { return options_; }

  Ports inputs;
  /// The inputs that have a default.
  Ports initializers;
  Ports outputs;
  uint64_t profiling_start_ns = 0;

 private:
  class Lease;

  tickgraph::Model model_;
  OrtSessionOptions options_;
  /// For each output, the keys if it stands for maps.
  std::map<std::string, tickgraph::Value, std::less<>> map_keys_;
  std::mutex mutex_;
  std::deque<tickgraph::Session> sessions_;
  std::vector<tickgraph::Session*> idle_;
};
