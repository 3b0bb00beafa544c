#include <bit>
#include <thread>

#include <CL/cl.h>
#include <catch2/generators/catch_generators.hpp>

#include <tickgraph/base/handle.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/tests/backends/opencl/driver_shim.h>
#include <tickgraph/tests/support/harness/harness.h>

namespace tickgraph::test {
namespace {

using Three = std::array<float, 3>;
using OwnQueue = Handle<cl_command_queue, clReleaseCommandQueue>;

Graph adding_weights() {
  Sketch g;
  const ValueId x = g.input("x", tensor_type(DataType::Float32, {3}));
  const ValueId sum = g.math("add", ScalarOp::Add, {x, g.constant(Tensor::vector<float>({10, 20, 30}))});
  return std::move(g).finish_with({sum});
}

/// An application with a context of its own on the device under test.
class Application {
 public:
  Application() {
    Model model(adding_weights());
    Session session(model, on_opencl());
    auto* const queue = static_cast<cl_command_queue>(session.queue().stream());
    REQUIRE(clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), static_cast<void*>(&device_),
                                  nullptr) == CL_SUCCESS);
    context_ = Context(clCreateContext(nullptr, 1, &device_, nullptr, nullptr, nullptr));
  }

  cl_context context() const { return context_.get(); }
  OwnQueue queue(cl_command_queue_properties properties = 0) const {
    cl_int status = CL_SUCCESS;
    OwnQueue queue(clCreateCommandQueue(context(), device_, properties, &status));
    REQUIRE(status == CL_SUCCESS);
    return queue;
  }

  Tensor tensor(Three values) const {
    cl_int status = CL_SUCCESS;
    cl_mem memory = clCreateBuffer(context(), CL_MEM_COPY_HOST_PTR, sizeof(values), values.data(), &status);
    REQUIRE(status == CL_SUCCESS);
    const std::shared_ptr<void> owner(memory, clReleaseMemObject);
    return {DataType::Float32, {3}, {owner, memory, 0, sizeof(values), MemoryKind::Device}};
  }

 private:
  using Context = Handle<cl_context, clReleaseContext>;
  cl_device_id device_ = nullptr;
  Context context_;
};

cl_mem memory_of(const Value& value) { return static_cast<cl_mem>(value.tensor().buffer().base); }

TEST_CASE("a run takes its place among the commands of the caller's queue, on the caller's buffers") {
  const cl_command_queue_properties properties = GENERATE(0, CL_QUEUE_PROFILING_ENABLE);
  const bool timed = GENERATE(false, true);
  const Application application;
  const OwnQueue queue = application.queue(properties);
  Model model(adding_weights());
  Session session(model, on_opencl(), queue.get());
  CHECK(session.queue().stream() == queue.get());
  const std::array<Value, 1> inputs{application.tensor({0, 0, 0})};
  std::array<Value, 1> outputs{application.tensor({0, 0, 0})};
  session.run(inputs, outputs);

  // The input is written only once the gate opens, which is long after the run was started.
  const Handle<cl_event, clReleaseEvent> gate(clCreateUserEvent(application.context(), nullptr));
  cl_event gate_event = gate.get();
  const Tensor fresh = application.tensor({1, 2, 3});
  const Tensor seen = application.tensor({0, 0, 0});
  REQUIRE(clEnqueueCopyBuffer(queue.get(), memory_of(fresh), memory_of(inputs[0]), 0, 0, sizeof(Three), 1,
                              &gate_event, nullptr) == CL_SUCCESS);
  const std::jthread opener([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    clSetUserEventStatus(gate_event, CL_COMPLETE);
  });
  session.start(inputs, outputs, {.timed = timed});
  CHECK(clEnqueueCopyBuffer(queue.get(), memory_of(outputs[0]), memory_of(seen), 0, 0, sizeof(Three), 0,
                            nullptr, nullptr) == CL_SUCCESS);
  session.finish();
  CHECK_CLOSE(session.to_host(seen), Tensor::vector<float>({11, 22, 33}));
  if (timed) CHECK(state_of(session, "add").inner_ns.value() > 0);
}

TEST_CASE("sessions share weights and tensors within a context, and not between contexts") {
  const Application application;
  const OwnQueue first_queue = application.queue();
  const OwnQueue second_queue = application.queue();
  Model model(adding_weights());
  Session first(model, on_opencl(), first_queue.get());
  Session second(model, on_opencl(), second_queue.get());
  Session usual(model, on_opencl());
  Session guest(model, on_opencl(), usual.queue().stream());
  CHECK(&first.backend() == &second.backend());
  CHECK(&first.backend() != &usual.backend());
  CHECK(&guest.backend() == &usual.backend());

  const std::array keep{true};
  const Value kept = run(first, {Tensor::vector<float>({1, 2, 3})}, {.keep_on_device = keep})[0];
  CHECK_CLOSE(run(second, {kept})[0].tensor(), Tensor::vector<float>({21, 42, 63}));
  CHECK_FAILS(run(usual, {kept}), "another OpenCL context");
  CHECK_FAILS(usual.to_host(kept.tensor()), "another OpenCL context");
  CHECK_CLOSE(run(guest, {Tensor::vector<float>({1, 2, 3})})[0].tensor(),
              Tensor::vector<float>({11, 22, 33}));
}

TEST_CASE("a stream that cannot serve an OpenCL session is refused") {
  const Application application;
  Model model(adding_weights());
  const OwnQueue unordered = application.queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  CHECK_FAILS(Session(model, on_opencl(), unordered.get()), "out of order");
  CHECK_FAILS(Session(model, on_opencl(), std::bit_cast<Stream>(uintptr_t{1})), "not a cl_command_queue");
}

}  // namespace
}  // namespace tickgraph::test
