// The `.tg` file: what it keeps, how it is saved, and what it refuses.

#include <csignal>
#include <cstring>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/tests/graph/support/graph_support.h>
#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {
namespace {

namespace fs = std::filesystem;
using Values = GraphBuilder::Values;

constexpr size_t kVersionOffset = 8;

/// What version_1/sample.tg was saved from, so it never changes.
Graph sample_graph() {
  Sketch sketch;
  const ValueId x = sketch.input("x", {DataType::Float32, {{{kDynamicSize, "batch"}, {2}}}});
  const ValueId flip = sketch.input("flip", tensor_type(DataType::Bool, {}));
  const ValueId trips = sketch.input("trips", tensor_type(DataType::Int64, {}), Tensor::scalar<int64_t>(3));
  const ValueId weights = sketch.constant(Tensor::of<float>({2, 2}, {1, 1, 0, 2}));
  const Values looped = sketch.loop("loop", {trips, kNone, x}, [&](const Values& parameters) {
    const ValueId product = sketch.node("product", op::MatMul{}, {parameters[1], weights});
    const Values picked =
        sketch.branch("pick", flip,
                      {[&] { return Values{product}; },
                       [&] { return Values{sketch.math("minus", ScalarOp::Neg, {product})}; }});
    return Values{kNone, picked[0], parameters[0]};
  });
  const ValueId words = sketch.constant(Tensor::vector<std::string>({"", "déjà vu"}));
  return std::move(sketch).finish_with({looped[0], looped[1], words});
}

void check_is_sample(const Graph& graph) {
  CHECK(to_string(graph.values[graph.inputs.at(0).value].declared) == "float32[batch, 2]");
  Runner runner(graph, Mode::Optimized);
  const std::vector<Value> outputs = runner.run({Tensor::of<float>({1, 2}, {1, 2}), Tensor::scalar(true)});
  CHECK_CLOSE(outputs.at(0).tensor(), Tensor::of<float>({1, 2}, {-1, -23}));
  CHECK_CLOSE(outputs.at(1).tensor(), Tensor::vector<int64_t>({0, 1, 2}));
  CHECK_CLOSE(outputs.at(2).tensor(), Tensor::vector<std::string>({"", "déjà vu"}));
  CHECK(runner.state("loop").trips == 3);
  CHECK(runner.state("pick").branch_counts == std::vector<uint64_t>{0, 3});
  CHECK(graph.origins.at(runner.state("minus").id).parent == runner.state("pick").id);
}

std::string saved(const Graph& graph) {
  const ScratchFolder scratch;
  save_graph(graph, scratch / "model.tg");
  return read_file(scratch / "model.tg");
}

Graph graph_of_constants(const std::vector<Tensor>& tensors) {
  Sketch sketch;
  Values outputs;
  for (const Tensor& tensor : tensors) outputs.push_back(sketch.constant(tensor));
  return std::move(sketch).finish_with(outputs);
}

const Tensor& constant_at(const Graph& graph, NodeId node) {
  return graph.nodes.at(node).op.as<op::Constant>()->value;
}

std::string replaced(std::string bytes, const std::string& part, const std::string& other) {
  return bytes.replace(bytes.find(part), part.size(), other);
}

/// Saves a large graph in a process whose files cannot grow past 4 KiB, and gives its wait status. The limit
/// either kills it, or fails the write as a full disk does.
int save_without_room(const fs::path& path, bool killed) {
  const Graph large = graph_of_constants({Tensor::zeros(DataType::Float32, {1 << 16})});
  const pid_t child = fork();
  if (child == 0) {
    const rlimit small{4096, 4096};
    const rlimit none{0, 0};
    setrlimit(RLIMIT_FSIZE, &small);
    setrlimit(RLIMIT_CORE, &none);
    static_cast<void>(std::signal(SIGXFSZ, killed ? SIG_DFL : SIG_IGN));
    _exit(failure_mismatch([&] { save_graph(large, path); }, "cannot write") == kMatches ? 0 : 1);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  return status;
}

}  // namespace

TEST_CASE("A graph comes back from its file, and saves to the same bytes again") {
  const std::string bytes = saved(sample_graph());
  check_is_sample(import_bytes(bytes));
  CHECK(saved(import_bytes(bytes)) == bytes);
}

TEST_CASE("A file of version 1 always opens") {
  check_is_sample(load_graph("tests/graph/version_1/sample.tg"));
}

TEST_CASE("Weights are aligned views of the mapped file, and a shared one is stored once") {
  const Tensor odd = random_tensor(DataType::UInt8, {3}, 1);
  const Tensor large = random_tensor(DataType::Float32, {1000, 10}, 2);
  const ScratchFolder scratch;
  save_graph(graph_of_constants({odd, large, large}), scratch / "model.tg");
  CHECK(fs::file_size(scratch / "model.tg") < large.bytes() + 1024);
  const Graph graph = load_graph(scratch / "model.tg");
  CHECK(constant_at(graph, 1).data() == constant_at(graph, 0).data() + 64);
  CHECK(constant_at(graph, 1).buffer().owner == constant_at(graph, 0).buffer().owner);
  CHECK(reinterpret_cast<uintptr_t>(constant_at(graph, 1).data()) % 64 == 0);
  // Saving over the file that a graph is mapped from leaves that graph as it was.
  save_graph(sample_graph(), scratch / "model.tg");
  CHECK_CLOSE(constant_at(graph, 2), large, 0, 0);
}

TEST_CASE("A file may exceed 4 GB", "[.large]") {
  const Tensor first = Tensor::zeros(DataType::UInt8, {int64_t{1} << 30});
  std::vector<Tensor> tensors;
  for (const int64_t rows : {1, 2, 4, 8}) tensors.push_back(first.reshaped({rows, first.elements() / rows}));
  tensors.push_back(Tensor::vector<float>({1, 2}));
  const ScratchFolder scratch;
  save_graph(graph_of_constants(tensors), scratch / "model.tg");
  CHECK(fs::file_size(scratch / "model.tg") > uint64_t{1} << 32);
  CHECK_CLOSE(constant_at(load_graph(scratch / "model.tg"), 4), tensors.back());
}

TEST_CASE("A graph may have more tables than FlatBuffers allows by default") {
  GraphBuilder builder;
  ValueId value = builder.input("x", {DataType::Float32});
  for (int i = 0; i < 500'001; ++i) value = builder.add(op::Identity{}, {value});
  builder.output("y", value);
  const Graph loaded = import_bytes(saved(std::move(builder).finish()));
  CHECK(loaded.nodes.size() == 500'001);
}

TEST_CASE("A file with any byte changed, or of any other length, is refused") {
  const std::string bytes = saved(sample_graph());
  for (size_t at = 0; at < bytes.size(); ++at) {
    INFO("byte " << at);
    std::string changed = bytes;
    changed[at] = static_cast<char>(changed[at] ^ (1 << (at % 8)));
    CHECK_THROWS_AS(import_bytes(changed), Error);
    CHECK_THROWS_AS(import_bytes(bytes.substr(0, at)), Error);
  }
  CHECK_FAILS(import_bytes(bytes.substr(0, 200)),
              text("cut short: expected ", bytes.size(), " bytes, got 200"));
  CHECK_FAILS(import_bytes(bytes + '\0'), "damaged");
}

TEST_CASE("The checksum may be left unchecked") {
  const std::string bytes = replaced(saved(sample_graph()), "batch", "count");
  CHECK_FAILS(import_bytes(bytes), "checksum does not match");
  CHECK(import_bytes(bytes, {.verify_checksums = false}).values[0].declared.shape->at(0).label == "count");
}

TEST_CASE("What a newer version wrote is refused by name and number") {
  std::string bytes = saved(sample_graph());
  const LoadOptions unchecked{.verify_checksums = false};
  CHECK_FAILS(import_bytes(replaced(bytes, "Constant", "Imagined"), unchecked),
              "the op 'Imagined' is not known");
  CHECK_FAILS(import_bytes(replaced(bytes, "function", "functor2"), unchecked), "the attribute 'functor2'");
  bytes[kVersionOffset] = 7;
  CHECK_FAILS(import_bytes(bytes), "a .tg file of format version 7, and tickgraph " TICKGRAPH_VERSION);
}

TEST_CASE("A full disk or a kill during a save leaves the old file whole") {
  const ScratchFolder scratch;
  save_graph(sample_graph(), scratch / "model.tg");
  CHECK(save_without_room(scratch / "model.tg", false) == 0);
  CHECK(std::distance(fs::directory_iterator(scratch.path()), {}) == 1);
  const int status = save_without_room(scratch / "model.tg", true);
  CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGXFSZ));
  check_is_sample(load_graph(scratch / "model.tg"));
}

TEST_CASE("A save goes through a link, and keeps the file's permissions") {
  const ScratchFolder scratch;
  write_file(scratch / "real.tg", "old");
  fs::permissions(scratch / "real.tg", fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("real.tg", scratch / "link.tg");
  save_graph(sample_graph(), scratch / "link.tg");
  CHECK(fs::is_symlink(scratch / "link.tg"));
  CHECK(fs::status(scratch / "real.tg").permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  check_is_sample(load_graph(scratch / "real.tg"));
  CHECK_FAILS(save_graph(sample_graph(), scratch / "missing/model.tg"), "missing/model.tg': No such file");
}

}  // namespace tickgraph::test
