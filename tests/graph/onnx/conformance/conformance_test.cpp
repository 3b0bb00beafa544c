#include <map>

#include <catch2/interfaces/catch_interfaces_capture.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <tickgraph/tests/graph/onnx/conformance/expected_failures.h>
#include <tickgraph/tests/graph/onnx/support/onnx_support.h>

namespace tickgraph::test {
namespace {

namespace fs = std::filesystem;

const ExpectedFailures* find_expected_failure(std::string_view name) {
  const auto lists = [&](const ExpectedFailures& group) { return std::ranges::count(group.cases, name) > 0; };
  const auto found = std::ranges::find_if(expected_failures(), lists);
  return found == expected_failures().end() ? nullptr : &*found;
}

struct Case {
  fs::path folder;
  Mode mode;
};

/// By the test's name.
std::map<std::string, Case>& cases() {
  static std::map<std::string, Case> all;
  return all;
}

void check_current_case() {
  const auto& [folder, mode] = cases().at(Catch::getResultCapture().getCurrentTestName());
  const std::string mismatch = case_mismatch(folder, mode);
  if (const ExpectedFailures* listed = find_expected_failure(folder.filename().string())) {
    INFO("It is listed as failing: " << listed->reason);
    if (listed->random && mismatch == kMatches) return;
    CHECK_THAT(mismatch, Catch::Matchers::ContainsSubstring(std::string(listed->symptom)));
  } else {
    CHECK(mismatch == kMatches);
  }
}

/// Each case is a test for each mode, as in "test_abs optimized", so that it can be picked or sharded.
bool register_cases() noexcept {
  const std::map<std::string, Mode> modes{{"reference", Mode::Reference},
                                          {"unoptimized", Mode::Unoptimized},
                                          {"optimized", Mode::Optimized},
                                          {"symbolic", Mode::Symbolic}};
  for (const fs::path& folder : conformance_cases()) {
    for (const auto& [word, mode] : modes) {
      const std::string name = text(folder.filename().string(), ' ', word);
      cases().emplace(name, Case{folder, mode});
      const std::string tag = text('[', word, ']');
      REGISTER_TEST_CASE(check_current_case, name, tag);
    }
  }
  return true;
}
[[maybe_unused]] const bool kRegistered = register_cases();

TEST_CASE("All of ONNX's cases were found, those listed as failing among them") {
  const std::vector<fs::path> folders = conformance_cases();
  const auto suite_of = [](const fs::path& folder) { return folder.parent_path().filename(); };
  CHECK(std::ranges::count(folders, "node", suite_of) == 2228);
  for (const ExpectedFailures& group : expected_failures()) {
    for (const std::string_view name : group.cases) CHECK(cases().contains(text(name, " reference")));
  }
}

}  // namespace
}  // namespace tickgraph::test
