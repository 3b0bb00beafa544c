#pragma once

#include <string_view>

namespace tickgraph {

/// Whether the compiler turns this core op into views or device steps, for its usual types and
/// attributes. Any other runs its reference kernel on the host.
bool has_device_lowering(std::string_view core_op_name);

}  // namespace tickgraph
