// tickgraph's side of compare.py, which describes how the two talk.
//
//     time_models [FOLDER PRECISION CONTROL host|device]...
//
// Each FOLDER is in ONNX's test layout. The first data set is timed, with inputs and outputs where the last
// word says. Any further sets have other shapes, and only their first runs are timed.

#include <algorithm>
#include <cmath>
#include <iostream>
#include <list>

#include <tickgraph/base/log.h>
#include <tickgraph/base/module.h>
#include <tickgraph/graph/file.h>
#include <tickgraph/graph/load.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/runtime/session/session.h>

namespace tickgraph {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kTimingNs = 60'000'000;
constexpr size_t kLeastRuns = 7;

template <class Enum>
Enum parse(std::string_view word, std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find(names, word);
  if (found == names.end()) fail(ErrorCode::InvalidArgument, "expected one of ", names, ", got ", word);
  return static_cast<Enum>(found - names.begin());
}

std::vector<Value> read_values(const fs::path& folder, const char* prefix) {
  std::vector<Value> values;
  for (fs::path file; fs::exists(file = folder / text(prefix, values.size(), ".pb"));)
    values.push_back(load_module<OnnxModule>("onnx").read_value(map_file(file), {}).second);
  return values;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

class Job {
 public:
  explicit Job(std::span<char* const> words)
      : folder_(words[0]),
        on_device_(parse<bool>(words[3], {"host", "device"})),
        model_(load_graph(folder_ / "model.onnx")),
        session_(model_,
                 {.backend = {.device = {DeviceKind::Cuda},
                              .precision = parse<Precision>(words[1], {"fp32", "tf32", "fp16", "bf16"}),
                              .control = parse<ControlMode>(
                                  words[2], {"auto", "host", "conditional", "persistent"})}}) {
    load(0);
    first_us_ = run_once({});
    for (const bool timed : {false, true, true, false}) run_once({.timed = timed});
  }

  /// One JSON object.
  std::string measure() {
    std::string fields = text("{\"first_us\": ", first_us_, ", \"us\": ", run_often({}));
    fields += text(", \"error\": ", error());
    fields += text(", \"profiled_us\": ", run_often({.timed = true}));
    fields += steps();
    std::vector<double> first_runs;
    for (int set = 1; fs::exists(data_set(set)); ++set) {
      load(set);
      first_runs.push_back(run_once({}));
    }
    return text(fields, first_runs.empty() ? "" : text(", \"new_shape_us\": ", first_runs), '}');
  }

 private:
  fs::path data_set(int set) const { return folder_ / text("test_data_set_", set); }

  void load(int set) {
    inputs_ = read_values(data_set(set), "input_");
    for (Value& input : inputs_) {
      if (!on_device_) break;
      const Tensor host = input.tensor();
      input = session_.backend().allocator().tensor(host.type(), host.shape(), session_.queue().stream());
      session_.queue().copy(host.buffer(), input.tensor().buffer(), host.bytes());
    }
  }

  double run_once(RunOptions options) {
    std::array<bool, 64> stays{};
    stays.fill(on_device_);
    outputs_.assign(model_.graph().outputs.size(), {});
    options.keep_on_device = std::span(stays).first(outputs_.size());
    const int64_t start = steady_ns();
    session_.run(inputs_, outputs_, options);
    return static_cast<double>(steady_ns() - start) / 1000;
  }

  double run_often(const RunOptions& options) {
    std::vector<double> times;
    for (const int64_t end = steady_ns() + kTimingNs; times.size() < kLeastRuns || steady_ns() < end;)
      times.push_back(run_once(options));
    return median(std::move(times));
  }

  /// The norm of the differences over that of the expected outputs, or 1 if that is no number.
  double error() {
    const std::vector<Value> expected = read_values(data_set(0), "output_");
    double difference = 0;
    double size = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::vector<double> actual = to_reals(session_.to_host(outputs_.at(i).tensor()));
      for (size_t at = 0; const double value : to_reals(expected[i].tensor())) {
        difference += std::pow(actual.at(at++) - value, 2);
        size += value * value;
      }
    }
    return std::isfinite(difference) ? std::sqrt(difference / size) : 1;
  }

  /// Where the last profiled run's time went.
  std::string steps() const {
    const RunTrace& trace = session_.trace();
    std::vector<std::string> rows;
    double flops = 0;
    for (const TimedPlan& plan : trace.plans) {
      for (size_t at = plan.first_time; const StepInfo& step : *plan.steps) {
        const StepTime& time = trace.times[at++];
        flops += step.flops * static_cast<double>(time.calls);
        rows.push_back(
            text("[\"", step.kernel, "\", \"", step.shapes, "\", ", time.calls, ", ", time.inner_ns, ']'));
      }
    }
    return text(", \"flops\": ", flops, ", \"steps\": ", rows);
  }

  fs::path folder_;
  bool on_device_;
  Model model_;
  Session session_;
  std::vector<Value> inputs_;
  std::vector<Value> outputs_;
  double first_us_ = 0;
};

void serve(std::span<char* const> words) {
  logger().set_sink(LogLevel::Debug, [](LogLevel, const std::string& message) {
    std::cerr << message.substr(0, message.find('\n')) << '\n';
  });
  std::list<Job> jobs;
  for (; words.size() >= 4; words = words.subspan(4)) jobs.emplace_back(words.first(4));
  std::cout << "ready\n" << std::flush;
  std::cin.get();
  for (Job& job : jobs) std::cout << job.measure() << '\n' << std::flush;
}

}  // namespace
}  // namespace tickgraph

int main(int count, char** words) {
  try {
    tickgraph::serve(std::span(words, count).subspan(1));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
