#pragma once

#include <tickgraph/graph/load.h>

namespace tickgraph::generation {

/// An exported decoder's folder, as one graph from a prompt to its new tokens. docs/generation.md lists the
/// inputs.
Graph import_folder(const std::filesystem::path& folder, const LoadOptions& options);

}  // namespace tickgraph::generation
