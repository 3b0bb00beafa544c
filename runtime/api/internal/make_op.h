#pragma once

#include <tickgraph/graph/load.h>

namespace tickgraph::api {

/// The core op or element-wise function of that name, with these attributes. Throws InvalidArgument.
Op make_op(std::string_view name, const ForeignAttributes& attributes);

}  // namespace tickgraph::api
