#pragma once

#include <tickgraph/runtime/api/builder.hpp>
#include <tickgraph/tests/support/support.h>

namespace tickgraph::test {

using Floats = std::vector<float>;

inline Value floats(const Floats& values) { return Value::of({std::ssize(values)}, values); }

/// (total, sample) gives next_total = total + sample, then twice = 2 * next_total.
Model running_sum();
/// (limit) gives count, by adding 1 that often in a loop, which is node 0.
Model counter();
Inputs up_to(int64_t limit);

/// TG_OK, or the status of the Error that `body` throws.
tg_status status_of(const std::function<void()>& body);

}  // namespace tickgraph::test
