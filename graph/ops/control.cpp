#include <tickgraph/graph/ops/control.h>

namespace tickgraph::op {

void Branch::evaluate(Evaluation&) const { fail(ErrorCode::Internal, "only the scheduler can run a Branch"); }

void Loop::evaluate(Evaluation&) const { fail(ErrorCode::Internal, "only the scheduler can run a Loop"); }

}  // namespace tickgraph::op
