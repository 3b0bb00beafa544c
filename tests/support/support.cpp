#include <cstdlib>

#include <tickgraph/base/text.h>
#include <tickgraph/tests/support/support.h>

// The peer keeps some memory until the process ends.
extern "C" [[gnu::visibility("default")]] const char* __lsan_default_suppressions() {
  return "leak:libonnxruntime";
}

namespace tickgraph::test {

std::string failure_mismatch(const std::function<void()>& body, const std::string& part) {
  try {
    body();
  } catch (const std::exception& error) {
    const std::string message = error.what();
    return message.find(part) != std::string::npos ? "" : text("'", message, "' lacks '", part, "'");
  }
  return "nothing was thrown";
}

uint32_t number_from(const char* variable, uint32_t otherwise) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::stoul(value) : otherwise;
}

std::filesystem::path shared_data(const std::string& folder) {
  const char* root = std::getenv("TICKGRAPH_TEST_DATA");
  std::filesystem::path path = std::filesystem::path(root != nullptr ? root : "../shared") / folder;
  if (!std::filesystem::exists(path)) {
    if (std::getenv("CI") != nullptr) FAIL("the test data " << path << " is missing");
    SKIP("the test data " << path << " is missing; set TICKGRAPH_TEST_DATA");
  }
  return path;
}

ScratchFolder::ScratchFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "tickgraph-XXXXXX";
  REQUIRE(mkdtemp(pattern.data()) != nullptr);
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace tickgraph::test
