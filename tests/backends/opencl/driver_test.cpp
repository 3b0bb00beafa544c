#include <utility>

#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/tests/backends/opencl/driver_shim.h>
#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {
namespace {

using enum DataType;

Graph scaling(DataType type) {
  Sketch g;
  const ValueId x = g.input("x", tensor_type(type, {kDynamicSize}));
  const ValueId product = g.math("times three", ScalarOp::Mul, {x, g.literal(3, x)});
  return std::move(g).finish_with({product});
}

void check_scaling(Session& session) {
  CHECK_CLOSE(run(session, {Tensor::vector<float>({1, 2, 3})})[0].tensor(), Tensor::vector<float>({3, 6, 9}));
}

void check_scaling(const EngineOptions& options) {
  Model model(scaling(Float32));
  Session session(model, options);
  check_scaling(session);
}

TEST_CASE("with no platform the CPU works, and asking for OpenCL says what is missing") {
  DriverShim driver;
  driver.hides_platforms = true;
  check_scaling({});
  CHECK_FAILS(check_scaling({.backend = {{DeviceKind::OpenCl}}}), "no OpenCL platform is installed");
  const DeviceInfo listed = list_devices().back();
  CHECK(listed.device.kind == DeviceKind::OpenCl);
  CHECK_FALSE(listed.available);
}

TEST_CASE("a device that does not exist is refused") {
  EngineOptions options = on_opencl();
  options.backend.device.index = 99;
  CHECK_FAILS(check_scaling(options), "the last is opencl:");
}

TEST_CASE("a failed build names the node and gives the compiler's log") {
  const ScratchFolder cache;
  EngineOptions options = on_opencl();
  options.backend.cache_folder = cache.path();
  Model model(scaling(Float32));
  Session session(model, options);
  {
    DriverShim driver;
    driver.source_prefix = "#error this compiler is unwell\n";
    CHECK_FAILS(run(session, {Tensor::zeros(Float32, {3})}), "times three");
    CHECK_FAILS(run(session, {Tensor::zeros(Float32, {3})}), "this compiler is unwell");
  }
  check_scaling(session);
}

TEST_CASE("binaries come from the disk, unless they are damaged or refused") {
  const ScratchFolder cache;
  EngineOptions options = on_opencl();
  options.backend.cache_folder = cache.path();
  DriverShim driver;
  const auto compilations = [&] {
    check_scaling(options);
    return std::exchange(driver.compilations, 0);
  };
  CHECK(compilations() == 1);
  CHECK(compilations() == 0);
  for (const auto& entry : std::filesystem::directory_iterator(cache.path()))
    std::filesystem::resize_file(entry, entry.file_size() / 2);
  CHECK(compilations() == 1);
  CHECK(compilations() == 0);
  driver.refuses_binaries = true;
  CHECK(compilations() == 1);
  CHECK(driver.live_objects == 0);
}

TEST_CASE("without fp64, arithmetic on doubles runs on the host and says so") {
  const ScratchFolder cache;
  EngineOptions options = on_opencl();
  options.backend.cache_folder = cache.path();
  DriverShim driver;
  driver.hides_fp64 = true;
  driver.source_prefix = "#undef cl_khr_fp64\n#define double no_such_type\n";

  Sketch g;
  const ValueId x = g.input("x", tensor_type(Float64, {2, 2}));
  const ValueId moved = g.node("move", op::Transpose{}, {x});
  const ValueId square = g.math("square", ScalarOp::Mul, {moved, moved});
  Model model(std::move(g).finish_with({square, moved}));
  Session session(model, options);
  const std::vector<Value> results = run(session, {Tensor::of<double>({2, 2}, {1, 2, 3, 1e100})});
  CHECK_CLOSE(results[0].tensor(), Tensor::of<double>({2, 2}, {1, 9, 4, 1e200}));
  CHECK_CLOSE(results[1].tensor(), Tensor::of<double>({2, 2}, {1, 3, 2, 1e100}));
  CHECK(std::ranges::count(*session.plans().at(0).steps, true, &StepInfo::on_host) == 1);
  CHECK(list_devices().back().description.find("float64 runs on the host") != std::string::npos);
}

TEST_CASE("a buffer past the device's largest is an error that leaves the session usable") {
  const EngineOptions options = on_opencl();
  DriverShim driver;
  driver.largest_allocation = 1024;
  Model model(scaling(Float32));
  Session session(model, options);
  check_scaling(session);
  CHECK_FAILS(run(session, {Tensor::zeros(Float32, {1000})}), "largest buffer is 1024 bytes");
  check_scaling(session);
}

TEST_CASE("a host buffer's twin is made once, and never serves old content") {
  const EngineOptions options = on_opencl();
  DriverShim driver;
  Model model(scaling(Float32));
  Session session(model, options);
  check_scaling(session);
  const int buffers = driver.buffers_made;

  const Tensor changing = Tensor::vector<float>({0, 0, 0});
  for (const float value : {4.0F, 5.0F}) {
    changing.data<float>()[1] = value;
    const Tensor expected = Tensor::vector<float>({0, 3 * value, 0});
    CHECK_CLOSE(run(session, {changing})[0].tensor(), expected);
    check_scaling(session);
  }
  CHECK(driver.buffers_made == buffers);
}

TEST_CASE("a result left on the device serves another session, at any offset") {
  Model model(scaling(Float32));
  Model other(scaling(Float32));
  Session first(model, on_opencl());
  Session second(other, on_opencl());
  const std::array keep{true};
  const Tensor kept = run(first, {Tensor::vector<float>({0, 1, 2, 3})}, {.keep_on_device = keep})[0].tensor();
  REQUIRE_FALSE(kept.on_host());
  const Tensor tail(Float32, {3}, kept.buffer().view(sizeof(float), 3 * sizeof(float)));
  CHECK_CLOSE(run(second, {tail})[0].tensor(), Tensor::vector<float>({9, 18, 27}));
}

}  // namespace
}  // namespace tickgraph::test
