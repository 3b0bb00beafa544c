// Times tickgraph beside ONNX Runtime and prints the medians as JSON. bench/run.py drives it:
//
//     tickgraph_bench SETTINGS...    as race.h lists them; the peer is a model, or - for none
//     tickgraph_bench peaks BYTES
//
// With no peer, the results are checked against each data folder's output_N.pb.

#include <iostream>
#include <optional>

#include <core/session/onnxruntime_cxx_api.h>

#include "peaks.h"
#include "race.h"

namespace tickgraph::bench {
namespace {

bool optimizes(const Settings& settings) { return settings.mode != "unoptimised"; }

class Peer {
 public:
  Peer(const Settings& settings, const std::vector<Inputs>& sets) {
    options_.SetIntraOpNumThreads(settings.threads);
    options_.SetGraphOptimizationLevel(optimizes(settings) ? ORT_ENABLE_ALL : ORT_DISABLE_ALL);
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
    load(settings.peer);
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

void compare(const Settings& settings) {
  std::vector<Inputs> sets;
  sets.reserve(settings.folders.size());
  for (const auto& folder : settings.folders) sets.push_back(read_values(folder, "input_"));
  const SessionOptions options{.threads = settings.threads, .optimize = optimizes(settings)};
  std::optional<Session> session(std::in_place, settings.model, options);
  std::optional<Peer> peer;
  if (settings.peer != "-") peer.emplace(settings, sets);

  for (size_t set = 0; set < sets.size(); ++set) {
    const Outputs outputs = session->run(sets[set]);
    const std::vector<Ort::Value> theirs = peer ? peer->run(set) : std::vector<Ort::Value>();
    const bool needs_stored = !peer || settings.mode == "quantised";
    const Inputs stored = needs_stored ? read_values(settings.folders[set], "output_") : Inputs();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (settings.mode == "quantised") {
        check_quantised_output(outputs.at(i), theirs.at(i).GetTensorData<float>(), stored.at(i).value,
                               settings.tolerance);
        continue;
      }
      check_output(outputs.at(i),
                   peer ? theirs.at(i).GetTensorTypeAndShapeInfo().GetShape() : stored.at(i).value.shape(),
                   peer ? theirs[i].GetTensorRawData() : stored[i].value.tensor().data, settings.tolerance);
    }
  }

  const bool loads = settings.mode == "load";
  // The check above has left a plan for every shape in both sessions.
  const bool renews = settings.mode == "new_shapes";
  const size_t first = renews ? 1 : 0;
  std::vector<Call> calls{[&](size_t set) {
    if (loads) session.emplace(settings.model, options);
    session->run(sets[first + set]);
  }};
  if (peer) {
    calls.emplace_back([&](size_t set) {
      if (loads) peer->load(settings.peer);
      peer->run(first + set);
    });
  }
  Settings timed = settings;
  if (renews) timed.folders.erase(timed.folders.begin());
  race(calls, timed, [&](size_t side) {
    if (loads) session.reset();
    if (loads && peer) peer->unload();
    if (renews && side == 0) session.emplace(settings.model, options).run(sets.front());
    if (renews && side == 1) {
      peer->load(settings.peer);
      peer->run(0);
    }
  });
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
  compare(Settings(arguments));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
