// The files that Deeplearning4j's own projects hold, each with the cases in the JSON file beside it.

#include <catch2/generators/catch_generators.hpp>
#include <nlohmann/json.hpp>

#include <tickgraph/memory/convert.h>
#include <tickgraph/tests/graph/support/graph_support.h>

namespace tickgraph::test {
namespace {

namespace fs = std::filesystem;
using Inputs = std::vector<std::pair<std::string, Tensor>>;

Mode every_mode() { return GENERATE(Mode::Reference, Mode::Unoptimized, Mode::Optimized); }
Graph load_real(const std::string& file) { return load_graph(shared_data("samediff") / file); }
Tensor matrix(float fill) { return Tensor::of<float>({2, 2}, std::vector<float>(4, fill)); }

std::vector<fs::path> real_files() {
  std::vector<fs::path> files;
  for (const char* generation : {"genA", "genB", "genC"}) {
    for (const auto& entry : fs::directory_iterator(shared_data("samediff") / generation)) {
      if (entry.path().extension() == ".fb") files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

Tensor to_tensor(const nlohmann::json& stored, DataType type) {
  const std::vector<int64_t> shape = stored["shape"];
  const Tensor tensor = Tensor::allocate(type, std::span(shape));
  write_reals(tensor, stored["values"].get<std::vector<double>>());
  return tensor;
}

void check_case(Runner& runner, const nlohmann::json& recorded) {
  const Graph& graph = runner.graph();
  Inputs inputs;
  for (const nlohmann::json& given : recorded["inputs"]) {
    const auto input = std::ranges::find(graph.inputs, given["name"].get<std::string>(), &GraphInput::name);
    REQUIRE(input != graph.inputs.end());
    inputs.emplace_back(input->name, to_tensor(given, graph.values[input->value].declared.type));
  }
  for (const nlohmann::json& output : recorded["outputs"]) {
    INFO("output " << output["name"]);
    const Tensor actual = runner.run(inputs, output["name"]);
    const Tensor expected = to_tensor(output, DataType::Float64);
    // The sources do not tell the shapes [], [1] and [1, 1] apart.
    const bool is_number = actual.elements() == 1 && expected.elements() == 1;
    CHECK_CLOSE(converted(actual, DataType::Float64),
                is_number ? expected.reshaped(actual.shape()) : expected, 1e-4, 1e-4);
  }
}

/// The counts of every node after the file's last case.
std::vector<uint64_t> check_cases(Graph graph, const fs::path& file, Mode mode) {
  const auto description = nlohmann::json::parse(read_file(fs::path(file).replace_extension(".json")));
  Runner runner(std::move(graph), mode);
  for (const nlohmann::json& recorded : description["cases"]) CHECK_NOTHROW(check_case(runner, recorded));
  std::vector<uint64_t> counts;
  for (const NodeState& state : runner.states())
    counts.insert(counts.end(), {state.active ? 1U : 0U, state.executions, state.trips.value_or(0)});
  return counts;
}

}  // namespace

TEST_CASE("Every real file gives its recorded results, and the same states however it is run") {
  const std::vector<fs::path> files = real_files();
  CHECK(files.size() == 29);
  const ScratchFolder scratch;
  for (const fs::path& file : files) {
    INFO(file);
    const Warnings warnings;
    const Graph graph = load_graph(file);
    CHECK(warnings.lines().empty());
    CHECK_FALSE(graph.outputs.empty());
    save_graph(graph, scratch / "model.tg");
    const std::vector<uint64_t> counts = check_cases(load_graph(scratch / "model.tg"), file, Mode::Reference);
    CHECK(check_cases(graph, file, Mode::Unoptimized) == counts);
    CHECK(check_cases(graph, file, Mode::Optimized) == counts);
  }
}

TEST_CASE("A real Switch reports its branch, and its dead side is inactive") {
  Runner runner(load_real("genC/simpleif_0_alt.fb"), every_mode());
  for (const bool taken : {true, false, true}) {
    const Inputs inputs{{"input_0", matrix(1)}, {"input_1", Tensor::scalar(taken ? 9.0F : 3.0F)}};
    CHECK_CLOSE(runner.run(inputs, "output"), matrix(taken ? 3 : -1));
    CHECK(runner.state("cond/truefn/Switch").branch == (taken ? 1 : 0));
    CHECK(runner.state("cond/falsefn/Switch_1").branch == (taken ? 1 : 0));
    CHECK(runner.state("cond/truefn").active == taken);
    CHECK(runner.state("cond/falsefn").active == !taken);
    CHECK_FAILS(runner.run(inputs, taken ? "cond/falsefn" : "cond/truefn"), "(Switch, at");
  }
}

TEST_CASE("A real loop has no cap on its trips, and may make none") {
  Runner runner(load_real("genC/while_iter3.fb"), every_mode());
  for (const int trips : {20000, 0, 3}) {
    const auto limit = Tensor::scalar(static_cast<float>(trips));
    CHECK_CLOSE(runner.run({{"in_0", limit}}, "while/Exit"), limit);
    CHECK(runner.state("while/LoopCond").trips == trips);
    CHECK(runner.state("while/Less").executions == trips + 1U);
    CHECK(runner.state("while/add").executions == static_cast<uint64_t>(trips));
    CHECK(runner.state("while/add").active == (trips > 0));
    CHECK(runner.state("while/Exit").executions == 1);
  }
}

TEST_CASE("A trained graph runs without its labels") {
  Runner runner(load_real("genC/sameDiffExampleInference.fb"), every_mode());
  const Inputs inputs{{"input", random_tensor(DataType::Float32, {3, 784}, 1)}};
  CHECK(runner.run(inputs, "softmax").shape() == Shape{3, 10});
  CHECK_FAILS(runner.run(inputs, runner.graph().outputs.at(0).name), "'label'");
}

TEST_CASE("Files of other generations are refused, and an undecidable one gets a warning") {
  // A test cannot be skipped from inside a check.
  shared_data("samediff");
  CHECK_FAILS(load_real("odd/reduce_dim_false_2018-12.fb"), "development build of late 2018");
  CHECK_FAILS(load_real("odd/tensor_array_loop_2017.fb"), "layout of 2017");
  const Warnings warnings;
  CHECK_FALSE(load_real("odd/cond_true_no_control_deps.fb").outputs.empty());
  CHECK(warnings.lines().find("no Switch decides between its inputs") != std::string::npos);
}

}  // namespace tickgraph::test
