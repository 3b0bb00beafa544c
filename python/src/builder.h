#pragma once

#include <tickgraph/runtime/api/builder.hpp>

#include "common.h"

namespace tickgraph::python {

/// The native half of tickgraph.Builder, which gives and takes edges as numbers.
void bind_builder(nb::module_& module);

}  // namespace tickgraph::python
