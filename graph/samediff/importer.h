#pragma once

#include <tickgraph/graph/load.h>

namespace tickgraph::samediff {

/// Whether it starts as a FlatGraph does, and as no ONNX model can.
bool looks_like_samediff(const Buffer& file);

/// The verified graph. Throws Unsupported with a list of all the ops that it cannot lower.
Graph import_model(const Buffer& file, const LoadOptions& options);

}  // namespace tickgraph::samediff
