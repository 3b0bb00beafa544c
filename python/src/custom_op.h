#pragma once

#include "common.h"

namespace tickgraph::python {

/// An op that calls the functions of a tickgraph.CustomOp, which it keeps alive.
CustomOp to_custom_op(nb::handle definition);

}  // namespace tickgraph::python
