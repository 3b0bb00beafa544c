#include <cmath>

#include <tickgraph/runtime/profile/recording/debugger.h>
#include <tickgraph/tests/support/support.h>

#include "example.h"

namespace tickgraph::test {

TEST_CASE_METHOD(Example, "the finite check stops at the node that made the value") {
  const NodeObserver observer = finite_checker(model.graph());
  const RunOptions checked{.observer = &observer};
  CHECK_NOTHROW(run(true, checked, {0, 1}));
  CHECK_FAILS(run(false, checked, {1, 0}), "'log'");
  CHECK_FAILS(run(false, checked, {1, 0}), "from 0 to 1, 1 zero");
  CHECK_FAILS(run(true, checked, {1000}), "'net/arm/exp'");
  CHECK_FAILS(run(true, checked, {1, INFINITY}),
              "input 0 is 'x' float32[2], from 1 to 1, 1 infinite (the first at [1])");
}

TEST_CASE("values agree within the tolerance, and integers only exactly") {
  const auto mismatch = [](const Value& actual, const Value& expected) {
    return describe_mismatch(actual, expected, {}).value_or("");
  };
  const Tensor floats = Tensor::vector<float>({1000, NAN, INFINITY, 0});
  CHECK(mismatch(Tensor::vector<float>({1000.5, NAN, INFINITY, 5e-5}), floats).empty());
  CHECK(mismatch(Tensor::vector<float>({1002, NAN, 3e38, 0}), floats) ==
        "2 of 4 elements differ; at [2] expected inf, got 3e+38");
  CHECK(!mismatch(Tensor::scalar(INT64_MAX), Tensor::scalar(INT64_MAX - 1)).empty());
  CHECK(!mismatch(Tensor::scalar<std::string>("a"), Tensor::scalar<std::string>("b")).empty());
  CHECK(!mismatch(Sequence({floats}), floats).empty());
  CHECK(!mismatch(Sequence(), Value()).empty());
  CHECK(mismatch(Sequence({floats, floats}), Sequence({floats, Tensor::scalar(1)})).starts_with("item 1"));
}

TEST_CASE_METHOD(Example, "sessions that agree do not diverge") {
  Session compiled(model, {});
  const std::vector<Value> inputs{Tensor::vector<float>({1, 2}), Tensor::scalar(true)};
  CHECK(find_divergence(compiled, session, inputs, {}) == std::nullopt);
  Example other;
  CHECK_FAILS(find_divergence(other.session, session, inputs, {}), "one model");
}

}  // namespace tickgraph::test
