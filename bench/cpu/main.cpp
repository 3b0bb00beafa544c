// Times tickgraph beside ONNX Runtime and prints the medians as JSON. bench/run.py drives it:
//
//     tickgraph_bench run|unoptimised|load THREADS SECONDS TOLERANCE MODEL PEER_MODEL|- DATA_FOLDER...
//     tickgraph_bench peaks BYTES
//
// A data folder holds input_N.pb, and successive calls take the folders in turn. With no peer, the results
// are checked against the folder's output_N.pb.

#include <cmath>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <tickgraph/runtime/api/tickgraph.hpp>

#include "peaks.h"

namespace tickgraph::bench {
namespace {

using Clock = std::chrono::steady_clock;
/// Makes the call for one of the data folders.
using Call = std::function<void(size_t)>;

constexpr int kBursts = 9;
/// Long enough for one side's idle threads to stop spinning before the other's turn.
constexpr std::chrono::milliseconds kSettle(80);

struct Settings {
  std::string mode;
  int threads = 1;
  double seconds = 0;
  double tolerance = 0;
  std::string model;
  std::string peer_model;
  std::vector<std::filesystem::path> folders;

  bool optimize() const { return mode != "unoptimised"; }
};

Inputs read_values(const std::filesystem::path& folder, const std::string& stem) {
  Inputs values;
  while (std::ifstream file{folder / (stem + std::to_string(values.size()) + ".pb"), std::ios::binary}) {
    auto [name, value] = Value::read_onnx(std::string(std::istreambuf_iterator<char>(file), {}));
    values.push_back({name, value});
  }
  return values;
}

/// Calls `visit(T{})` with the element type.
template <class Visit>
auto with_type(tg_type type, const Visit& visit) {
  if (type == TG_FLOAT32) return visit(float{});
  if (type == TG_INT64) return visit(int64_t{});
  if (type == TG_INT32) return visit(int32_t{});
  if (type == TG_BOOL) return visit(bool{});
  throw std::runtime_error(std::string("no benchmark takes ") + tg_type_name(type));
}

class Peer {
 public:
  Peer(const Settings& settings, const std::vector<Inputs>& sets) {
    options_.SetIntraOpNumThreads(settings.threads);
    options_.SetGraphOptimizationLevel(settings.optimize() ? ORT_ENABLE_ALL : ORT_DISABLE_ALL);
    const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    for (const NamedValue& input : sets.front()) input_names_.push_back(input.name.c_str());
    for (const Inputs& set : sets) {
      std::vector<Ort::Value>& values = sets_.emplace_back();
      for (const auto& [name, value] : set) {
        const Sizes shape = value.shape();
        values.push_back(with_type(value.type(), [&]<class T>(T) {
          return Ort::Value::CreateTensor(memory, value.data<T>(), value.size(), shape.data(), shape.size());
        }));
      }
    }
    load(settings.peer_model);
    outputs_ = session_.GetOutputNames();
    for (const std::string& name : outputs_) output_names_.push_back(name.c_str());
  }

  void load(const std::string& path) { session_ = Ort::Session(environment_, path.c_str(), options_); }
  void unload() { session_ = Ort::Session(nullptr); }
  std::vector<Ort::Value> run(size_t set) {
    return session_.Run(run_options_, input_names_.data(), sets_[set].data(), input_names_.size(),
                        output_names_.data(), output_names_.size());
  }

 private:
  Ort::Env environment_{ORT_LOGGING_LEVEL_ERROR};
  Ort::SessionOptions options_;
  Ort::RunOptions run_options_;
  Ort::Session session_{nullptr};
  std::vector<std::string> outputs_;
  std::vector<const char*> input_names_;
  std::vector<const char*> output_names_;
  std::vector<std::vector<Ort::Value>> sets_;
};

/// Floats may differ by `tolerance` of their own size plus a tenth of the largest's. The rest must be equal.
void check_output(const NamedValue& actual, const Sizes& shape, const void* elements, double tolerance) {
  const auto matches = [&]<class T>(T) {
    const auto* expected = static_cast<const T*>(elements);
    const T* found = actual.value.data<T>();
    const size_t count = actual.value.size();
    double largest = 0;
    for (size_t i = 0; i < count; ++i)
      largest = std::max(largest, std::abs(static_cast<double>(expected[i])));
    return std::equal(found, found + count, expected, [&](double a, double b) {
      return a == b ||
             (std::is_floating_point_v<T> && std::abs(a - b) <= tolerance * (std::abs(b) + largest / 10));
    });
  };
  if (actual.value.shape() != shape || !with_type(actual.value.type(), matches))
    throw std::runtime_error("output '" + actual.name + "' differs from the expected one");
}

/// Each call's median in microseconds, over bursts that take turns. A sample covers each data folder once.
std::vector<double> median_times(const std::vector<Call>& calls, const std::function<void()>& tidy,
                                 const Settings& settings) {
  const std::chrono::duration<double> burst(settings.seconds / kBursts / static_cast<double>(calls.size()));
  const auto deadline = Clock::now() + std::chrono::duration<double>(4 * settings.seconds);
  const size_t sets = settings.folders.size();
  std::vector<std::vector<double>> samples(calls.size());
  for (int round = 0; round < kBursts && (round < 3 || Clock::now() < deadline); ++round) {
    for (size_t side = 0; side < calls.size(); ++side) {
      if (settings.threads > 1) std::this_thread::sleep_for(kSettle);
      const auto end = Clock::now() + burst;
      do {
        tidy();
        const auto start = Clock::now();
        for (size_t set = 0; set < sets; ++set) calls[side](set);
        samples[side].push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
      } while (Clock::now() < end);
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& times : samples) {
    std::ranges::sort(times);
    medians.push_back(times[times.size() / 2] / static_cast<double>(sets));
  }
  return medians;
}

void compare(const Settings& settings) {
  std::vector<Inputs> sets;
  sets.reserve(settings.folders.size());
  for (const auto& folder : settings.folders) sets.push_back(read_values(folder, "input_"));
  const SessionOptions options{.threads = settings.threads, .optimize = settings.optimize()};
  std::optional<Session> session(std::in_place, settings.model, options);
  std::optional<Peer> peer;
  if (settings.peer_model != "-") peer.emplace(settings, sets);

  for (size_t set = 0; set < sets.size(); ++set) {
    const Outputs outputs = session->run(sets[set]);
    const std::vector<Ort::Value> theirs = peer ? peer->run(set) : std::vector<Ort::Value>();
    const Inputs stored = peer ? Inputs() : read_values(settings.folders[set], "output_");
    for (size_t i = 0; i < outputs.size(); ++i) {
      check_output(outputs.at(i),
                   peer ? theirs.at(i).GetTensorTypeAndShapeInfo().GetShape() : stored.at(i).value.shape(),
                   peer ? theirs[i].GetTensorRawData() : stored[i].value.tensor().data, settings.tolerance);
    }
  }

  const bool loads = settings.mode == "load";
  std::vector<Call> calls{[&](size_t set) {
    if (loads) session.emplace(settings.model, options);
    session->run(sets[set]);
  }};
  if (peer) {
    calls.emplace_back([&](size_t set) {
      if (loads) peer->load(settings.peer_model);
      peer->run(set);
    });
  }
  const auto tidy = [&] {
    if (loads) session.reset();
    if (loads && peer) peer->unload();
  };
  const std::vector<double> medians = median_times(calls, tidy, settings);
  std::cout << R"({"tickgraph": )" << medians.front();
  if (peer) std::cout << R"(, "onnxruntime": )" << medians.back();
  std::cout << "}\n";
}

}  // namespace
}  // namespace tickgraph::bench

int main(int count, char** words) try {
  using namespace tickgraph::bench;
  const std::vector<std::string> arguments(words + 1, words + count);
  if (arguments.size() == 2 && arguments[0] == "peaks") {
    std::cout << R"({"multiply_adds": )" << peak_multiply_adds_per_second() << R"(, "bytes": )"
              << peak_bytes_per_second(std::stoull(arguments[1])) << "}\n";
    return 0;
  }
  if (arguments.size() < 7) {
    std::cerr << "tickgraph_bench is run by ./dev bench\n";
    return 2;
  }
  compare({arguments[0],
           std::stoi(arguments[1]),
           std::stod(arguments[2]),
           std::stod(arguments[3]),
           arguments[4],
           arguments[5],
           {arguments.begin() + 6, arguments.end()}});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
