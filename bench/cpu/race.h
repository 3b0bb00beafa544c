#pragma once

#include <filesystem>
#include <functional>

#include <tickgraph/runtime/api/tickgraph.hpp>

/// What the programs that time tickgraph beside a peer share.
namespace tickgraph::bench {

struct Settings {
  /// In the order of the fields.
  explicit Settings(const std::vector<std::string>& arguments);

  /// "run", "unoptimised" or "load".
  std::string mode;
  /// "wall", or "thread" for the calling thread's processor time.
  std::string clock;
  int threads = 1;
  double seconds = 0;
  double tolerance = 0;
  std::string model;
  std::string peer;
  /// Each holds input_N.pb, and successive calls take them in turn.
  std::vector<std::filesystem::path> folders;
};

/// The files STEM0.pb, STEM1.pb and so on.
Inputs read_values(const std::filesystem::path& folder, const std::string& stem);

/// Calls `visit(T{})` with the element type.
template <class Visit>
auto with_type(tg_type type, const Visit& visit) {
  if (type == TG_FLOAT32) return visit(float{});
  if (type == TG_INT64) return visit(int64_t{});
  if (type == TG_INT32) return visit(int32_t{});
  if (type == TG_BOOL) return visit(bool{});
  throw std::runtime_error(std::string("no benchmark takes ") + tg_type_name(type));
}

/// Floats may differ by `tolerance` of their own size plus a tenth of the largest's. The rest must be equal.
void check_output(const NamedValue& actual, const Sizes& shape, const void* elements, double tolerance);

/// Makes the call for one of the data folders.
using Call = std::function<void(size_t)>;

/// Prints each call's median in microseconds as a JSON list, over bursts that take turns. A sample covers
/// each data folder once, and follows an untimed `tidy()`.
void race(
    const std::vector<Call>& calls, const Settings& settings, const std::function<void()>& tidy = [] {});

}  // namespace tickgraph::bench
