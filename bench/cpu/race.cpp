#include "race.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <fstream>
#include <iostream>
#include <thread>
#include <utility>

namespace tickgraph::bench {
namespace {

/// ONNX Runtime's sigmoid is accurate only in absolute terms, which shows when all its results are tiny.
constexpr double kPeerError = 1e-6;
constexpr int kBursts = 9;
/// Long enough for one side's idle threads to stop spinning before the other's turn.
constexpr std::chrono::milliseconds kSettle(80);

double microseconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e6 + static_cast<double>(time.tv_nsec) / 1e3;
}

}  // namespace

Settings::Settings(const std::vector<std::string>& arguments) {
  if (arguments.size() < 8) throw std::runtime_error("this program is run by ./dev bench");
  mode = arguments[0];
  clock = arguments[1];
  threads = std::stoi(arguments[2]);
  seconds = std::stod(arguments[3]);
  tolerance = std::stod(arguments[4]);
  model = arguments[5];
  peer = arguments[6];
  folders.assign(arguments.begin() + 7, arguments.end());
}

Inputs read_values(const std::filesystem::path& folder, const std::string& stem) {
  Inputs values;
  while (std::ifstream file{folder / (stem + std::to_string(values.size()) + ".pb"), std::ios::binary}) {
    auto [name, value] = Value::read_onnx(std::string(std::istreambuf_iterator<char>(file), {}));
    values.push_back({name, value});
  }
  return values;
}

void check_output(const NamedValue& actual, const Sizes& shape, const void* elements, double tolerance) {
  const auto matches = [&]<class T>(T) {
    const auto* expected = static_cast<const T*>(elements);
    const T* found = actual.value.data<T>();
    const size_t count = actual.value.size();
    double largest = 0;
    for (size_t i = 0; i < count; ++i)
      largest = std::max(largest, std::abs(static_cast<double>(expected[i])));
    return std::equal(found, found + count, expected, [&](double a, double b) {
      return a == b || (std::is_floating_point_v<T> &&
                        std::abs(a - b) <= kPeerError + tolerance * (std::abs(b) + largest / 10));
    });
  };
  if (actual.value.shape() != shape || !with_type(actual.value.type(), matches))
    throw std::runtime_error("output '" + actual.name + "' differs from the expected one");
}

void check_quantised_output(const NamedValue& actual, const float* peers, const Value& unquantised,
                            double tolerance) {
  const auto distance = [&](const float* elements) {
    const float* exact = unquantised.data<float>();
    double sum = 0;
    for (size_t i = 0; i < unquantised.size(); ++i) sum += std::pow(elements[i] - exact[i], 2);
    return std::sqrt(sum);
  };
  const bool matches = actual.value.shape() == unquantised.shape() &&
                       distance(actual.value.data<float>()) <= (1 + tolerance) * distance(peers);
  if (!matches) throw std::runtime_error("output '" + actual.name + "' is less accurate than the peer's");
}

void race(const std::vector<Call>& calls, const Settings& settings,
          const std::function<void(size_t)>& prepare) {
  const clockid_t clock = settings.clock == "thread" ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
  const double total = settings.seconds * 1e6;
  const double deadline = microseconds(clock) + 4 * total;
  const size_t sets = settings.folders.size();
  std::vector<std::vector<double>> samples(calls.size());
  for (int round = 0; round < kBursts && (round < 3 || microseconds(clock) < deadline); ++round) {
    for (size_t side = 0; side < calls.size(); ++side) {
      if (settings.threads > 1) std::this_thread::sleep_for(kSettle);
      const double end = microseconds(clock) + total / kBursts / static_cast<double>(calls.size());
      for (double now = 0; now < end;) {
        prepare(side);
        const double start = microseconds(clock);
        for (size_t set = 0; set < sets; ++set) calls[side](set);
        now = microseconds(clock);
        samples[side].push_back(now - start);
      }
    }
  }
  const char* separator = "[";
  for (std::vector<double>& times : samples) {
    std::ranges::sort(times);
    std::cout << std::exchange(separator, ", ") << times[times.size() / 2] / static_cast<double>(sets);
  }
  std::cout << "]\n";
}

}  // namespace tickgraph::bench
