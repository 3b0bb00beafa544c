#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include <catch2/catch_test_macros.hpp>

#include <tickgraph/memory/tensor.h>

/// Checks that `expression` throws an error whose message holds `part`.
#define CHECK_FAILS(expression, part)                                                        \
  CHECK(::tickgraph::test::failure_mismatch([&] { static_cast<void>(expression); }, part) == \
        ::tickgraph::test::kMatches)

/// Checks type, shape and elements: `CHECK_CLOSE(actual, expected[, rtol, atol])`.
#define CHECK_CLOSE(...) CHECK(::tickgraph::test::tensor_mismatch(__VA_ARGS__) == ::tickgraph::test::kMatches)

namespace tickgraph::test {

inline constexpr const char* kMatches = "";

/// These give kMatches if all is well, and otherwise say what is wrong.
std::string failure_mismatch(const std::function<void()>& body, const std::string& part);
/// Integers and strings must be equal, and NaN matches NaN.
std::string tensor_mismatch(const Tensor& actual, const Tensor& expected, double rtol = 1e-4,
                            double atol = 1e-5);

/// Seeded values: floats from -1 to 1, integers from 0 to 9.
Tensor random_tensor(DataType type, const Shape& shape, uint32_t seed);

/// The number in an environment variable, if that is set.
uint32_t number_from(const char* variable, uint32_t otherwise);

/// A folder of third-party graphs under TICKGRAPH_TEST_DATA (default ../shared). Without it the test is
/// skipped, or fails if CI is set.
std::filesystem::path shared_data(const std::string& folder);

/// An empty folder that is removed with this object.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace tickgraph::test
