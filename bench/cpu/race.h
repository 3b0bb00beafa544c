#pragma once

#include <filesystem>
#include <functional>

#include <tickgraph/runtime/api/tickgraph.hpp>

/// What the programs that time tickgraph beside a peer share.
namespace tickgraph::bench {

struct Settings {
  /// In the order of the fields.
  explicit Settings(const std::vector<std::string>& arguments);

  /// "run", or else:
  ///
  /// - "unoptimised": with both sides' graph optimisations off;
  /// - "load": from the file to the first result;
  /// - "new_shapes": each sample has a new session, which has run only the first data folder and is timed on
  ///   the others;
  /// - "quantised": results are judged by `check_quantised_output`.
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

/// A last bit can move a quantised activation to its next level, and each layer spreads that, so two right
/// results lie far apart. Both are therefore compared with the unquantised model's, in the 2-norm, and ours
/// may be further from it than the peer's by the fraction `tolerance`.
void check_quantised_output(const NamedValue& actual, const float* peers, const Value& unquantised,
                            double tolerance);

/// Makes the call for one of the data folders.
using Call = std::function<void(size_t)>;

/// Prints each call's median in microseconds as a JSON list, over bursts that take turns. A sample covers
/// each data folder once, and follows an untimed `prepare` with the index of its call.
void race(
    const std::vector<Call>& calls, const Settings& settings,
    const std::function<void(size_t)>& prepare = [](size_t) {});

}  // namespace tickgraph::bench
