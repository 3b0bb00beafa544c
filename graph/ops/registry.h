#pragma once

#include <span>
#include <string_view>

#include <tickgraph/graph/op.h>

namespace tickgraph {

/// Every op that a `.tg` file may hold, with its default attributes.
std::span<const Op> registered_ops();
/// Null for a name that no op has.
const Op* find_op(std::string_view name);

}  // namespace tickgraph
