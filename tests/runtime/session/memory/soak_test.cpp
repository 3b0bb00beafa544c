#include <cstdlib>
#include <future>
#include <list>
#include <random>
#include <thread>

#include <tickgraph/graph/load.h>
#include <tickgraph/tests/runtime/session/memory/graphs.h>
#include <tickgraph/tests/support/harness/test_data.h>
#include <tickgraph/tests/support/heap/heap_counter.h>

namespace tickgraph::test {
namespace {

/// A model, with sets of inputs of several shapes and what the reference kernels make of them.
struct Subject {
  Subject(Graph graph, std::vector<std::vector<Value>> sets)
      : model(std::move(graph)), inputs(std::move(sets)) {
    Session reference(model, {.reference = true});
    for (const std::vector<Value>& set : inputs) expected.push_back(run(reference, set));
  }

  Model model;
  std::vector<std::vector<Value>> inputs;
  std::vector<std::vector<Value>> expected;
};

Value count_of(int64_t count) { return Tensor::scalar(count); }

/// The first has a loop that need not end.
std::list<Subject> soak_subjects() {
  std::list<Subject> subjects;
  const auto add = [&](Graph graph, const auto& inputs_of) {
    subjects.emplace_back(std::move(graph),
                          std::vector{inputs_of(1), inputs_of(2), inputs_of(7), inputs_of(19)});
  };
  const auto rows = [](int64_t count) { return Value(random_tensor(DataType::Float32, {count, 48}, count)); };
  add(stacking_loop(), [](int64_t size) { return std::vector{count_of(INT64_MAX), count_of(size)}; });
  add(appending_loop(), [](int64_t size) { return std::vector{count_of(size)}; });
  add(dense_layers(48, 3), [&](int64_t size) { return std::vector{rows(3 * size)}; });
  add(branching_loop(48), [&](int64_t size) { return std::vector{rows(1), count_of(size % 5)}; });
  for (const char* name : {"silero_vad", "sklearn_knn_scan", "tiny_gpt2_kv", "voicevox_intonation"}) {
    const std::filesystem::path folder = shared_data("models") / name;
    Graph graph = load_graph(folder / "model.onnx");
    std::vector sets{read_inputs(graph, folder / "test_data_set_0"),
                     read_inputs(graph, folder / "test_data_set_1")};
    subjects.emplace_back(std::move(graph), std::move(sets));
  }
  return subjects;
}

/// One thread's sessions, and its run of seeded choices.
class Soaker {
 public:
  Soaker(std::list<Subject>& subjects, const EngineOptions& options, uint32_t seed) : random_(seed) {
    for (Subject& subject : subjects)
      sessions_.emplace_back(&subject, std::make_unique<Session>(subject.model, options));
  }

  /// Gives the first thing that went wrong, or kMatches.
  std::string soak(int64_t runs) {
    for (int64_t i = 0; i < runs; ++i) {
      const uint32_t choice = random_() % 500;
      std::string fault = choice == 0 ? stop_a_loop() : choice < 10 ? give_a_bad_input() : run_well();
      if (fault != kMatches) return fault;
    }
    return kMatches;
  }

  /// What a stopped loop leaves in the cache depends on how far it got.
  void trim() {
    for (const auto& [subject, session] : sessions_) session->trim();
  }

 private:
  std::string run_well() {
    const auto& [subject, session] = sessions_[random_() % sessions_.size()];
    const size_t set = random_() % subject->inputs.size();
    const std::vector<Value> actual = run(*session, subject->inputs[set], {.timed = random_() % 8 == 0});
    for (size_t i = 0; i < actual.size(); ++i) {
      std::string fault = tensor_mismatch(actual[i].tensor(), subject->expected[set][i].tensor(), 1e-3, 1e-4);
      if (fault != kMatches) return fault;
    }
    return kMatches;
  }

  std::string give_a_bad_input() {
    const auto& [subject, session] = sessions_[random_() % sessions_.size()];
    std::vector<Value> inputs = subject->inputs.front();
    inputs.front() = Tensor::zeros(DataType::Int8, {3});
    return failure_mismatch([&] { run(*session, inputs); }, "int8");
  }

  std::string stop_a_loop() {
    Session& session = *sessions_.front().second;
    const std::vector endless{count_of(INT64_MAX), count_of(INT64_MAX)};
    if (random_() % 2 == 0)
      return failure_mismatch([&] { run(session, endless, {.timeout_ns = 200'000}); }, "timed out");
    const std::jthread canceller([&](const std::stop_token& done) {
      while (!done.stop_requested()) session.cancel();
    });
    return failure_mismatch([&] { run(session, endless); }, "cancelled");
  }

  std::mt19937 random_;
  std::vector<std::pair<Subject*, std::unique_ptr<Session>>> sessions_;
};

// TICKGRAPH_TEST_SOAK_RUNS asks for a longer run.
TEST_CASE("mixed runs, stops and bad inputs on several threads leave memory flat and answers right",
          "[soak]") {
  const int64_t runs = number_from("TICKGRAPH_TEST_SOAK_RUNS", 8000);
  const Device device =
      std::getenv("TICKGRAPH_TEST_DEVICE") != nullptr ? devices_under_test().front() : Device{};
  std::list<Subject> subjects = soak_subjects();
  Soaker first(subjects, {.backend = {.device = device}}, 1);
  Soaker second(subjects, {.backend = {.device = device}}, 2);
  Soaker threaded(subjects, {.backend = {.device = device, .threads = 2}}, 3);
  const auto soak = [&](int64_t each) {
    std::array others{std::async(std::launch::async, &Soaker::soak, &first, each),
                      std::async(std::launch::async, &Soaker::soak, &second, each)};
    CHECK(threaded.soak(each) == kMatches);
    for (std::future<std::string>& other : others) CHECK(other.get() == kMatches);
    for (Soaker* soaker : {&first, &second, &threaded}) soaker->trim();
  };
  // A GPU compiles more kernels for a shape once it has seen that 64 times.
  soak(std::max<int64_t>(runs / 6, device.kind == DeviceKind::Cpu ? 0 : 5000));
  const int64_t growth = measure_heap([&] { soak(runs / 6); }).growth;
  // One small allocation left by each run would be twice this in the usual run.
  CHECK(growth < 64 << 10);
}

}  // namespace
}  // namespace tickgraph::test
