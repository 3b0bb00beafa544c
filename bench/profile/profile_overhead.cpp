// What profiling costs: `profile_overhead [--device NAME] MODEL...`
//
// One session runs short bursts with profiling off and on in turn, and the cost is the median ratio of
// neighbouring bursts. Inputs come from test_data_set_0 beside the model; without it they are zeros, with 1
// for a dynamic first axis and 128 for any other.

#include <cstdio>
#include <filesystem>
#include <fstream>

#include <tickgraph/runtime/api/inspect.hpp>

namespace {

using namespace tickgraph;
using Clock = std::chrono::steady_clock;

Value input_for(const Port& port, const std::filesystem::path& file) {
  if (std::ifstream stream{file, std::ios::binary})
    return Value::read_onnx(std::string(std::istreambuf_iterator(stream), {})).second;
  Sizes shape = port.shape.value_or(Sizes());
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] < 0) shape[axis] = axis == 0 ? 1 : 128;
  return Value::zeros(port.type, shape);
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// The mean, so that work which the profiler does only now and then counts too.
double burst_us(Session& session, bool profile, int runs) {
  const RunOptions options{.profile = profile};
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < runs; ++i) session.run_bound(options);
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / runs;
}

void measure(const std::filesystem::path& path, const std::string& device) {
  Session session(path.string(), {.device = device});
  int index = 0;
  for (const Port& port : session.model().inputs()) {
    const auto file = path.parent_path() / "test_data_set_0" / ("input_" + std::to_string(index) + ".pb");
    if (port.has_default) continue;
    session.bind_input(port.name, input_for(port, file));
    ++index;
  }
  const Outputs plain = session.run();
  for (const auto& [name, value] : session.run({}, {.profile = true})) {
    if (!compare(value, plain[name], {0, 0}).empty()) throw std::runtime_error("profiling changed " + name);
    session.bind_output(name, value);
  }

  burst_us(session, true, 20);
  const int runs = std::max(1, static_cast<int>(500 / burst_us(session, false, 3)));
  std::vector<double> off;
  std::vector<double> ratios;
  for (const auto end = Clock::now() + std::chrono::seconds(5); Clock::now() < end || ratios.size() < 100;) {
    const bool on_first = ratios.size() % 2 == 0;
    const double first = burst_us(session, on_first, runs);
    const double second = burst_us(session, !on_first, runs);
    off.push_back(on_first ? second : first);
    ratios.push_back(on_first ? first / second : second / first);
  }
  std::printf("%-24s %12.2f us   profiling adds %5.1f%%\n", path.parent_path().filename().c_str(),
              median(off), (median(ratios) - 1) * 100);
}

}  // namespace

int main(int count, char** words) try {
  const std::vector<std::string> arguments(words + 1, words + count);
  const bool has_device = arguments.size() > 1 && arguments[0] == "--device";
  if (arguments.empty()) throw std::runtime_error("usage: profile_overhead [--device NAME] MODEL...");
  for (size_t i = has_device ? 2 : 0; i < arguments.size(); ++i)
    measure(arguments[i], has_device ? arguments[1] : "cpu");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
