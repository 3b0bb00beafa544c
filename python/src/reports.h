#pragma once

#include "common.h"

namespace tickgraph::python {

/// Adds the profile's class, and the functions that look inside models and sessions.
void bind_reports(nb::module_& module);

}  // namespace tickgraph::python
