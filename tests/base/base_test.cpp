#include <vector>

#include <tickgraph/base/checked.h>
#include <tickgraph/base/handle.h>
#include <tickgraph/base/module.h>
#include <tickgraph/tests/support/support.h>

namespace tickgraph {
namespace {

int count_release(int* releases) { return ++*releases; }

TEST_CASE("text joins strings, numbers and ranges") {
  CHECK(text("shape ", std::vector<int>{2, 3}, ' ', 0.1) == "shape [2, 3] 0.1");
}

TEST_CASE("size arithmetic refuses to overflow") {
  CHECK(round_up<size_t>(65, 64) == 128);
  CHECK_FAILS(checked_mul<int64_t>(INT64_MAX, 2), "overflow");
  CHECK_FAILS(checked_add<size_t>(SIZE_MAX, 1), "overflow");
}

TEST_CASE("a handle releases once, and is an error afterwards") {
  int releases = 0;
  Handle<int*, count_release> first(&releases);
  Handle<int*, count_release> second = std::move(first);
  second.reset();
  second.reset();
  CHECK(releases == 1);
  CHECK_FAILS(second.get(), "after its release");
}

TEST_CASE("the logger passes on messages from its threshold up") {
  std::vector<std::string> seen;
  logger().set_sink(LogLevel::Info, [&](LogLevel, const std::string& message) { seen.push_back(message); });
  log(LogLevel::Debug, "hidden");
  log(LogLevel::Warning, "shown ", 1);
  logger().set_sink(LogLevel::Debug, nullptr);
  log(LogLevel::Warning, "nobody listens");
  CHECK(seen == std::vector<std::string>{"shown 1"});
}

TEST_CASE("a missing module is named") {
  CHECK_FAILS(load_module_functions("absent"), "libtickgraph_absent.so");
}

}  // namespace
}  // namespace tickgraph
