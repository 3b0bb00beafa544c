#pragma once

#include <tickgraph/graph/generation/settings.h>
#include <tickgraph/graph/load.h>

namespace tickgraph::generation {

/// One file of an export. Its ports have Optimum's names, but for an encoder's inputs, which keep their own.
struct Part {
  std::string file;
  Graph graph;
};

/// What an exporter wrote into a folder.
struct Export {
  std::string name;
  Settings settings;
  std::optional<Part> encoder;
  /// It takes a cache.
  Part decoder;
  /// It takes none, and reads the prompt, if `decoder` cannot.
  std::optional<Part> first_decoder;
};

Export read_export(const std::filesystem::path& folder, const LoadOptions& options);

}  // namespace tickgraph::generation
