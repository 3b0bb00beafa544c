#include <thread>
#include <utility>

#include <tickgraph/backends/gpu/status.h>
#include <tickgraph/backends/opencl/event_log.h>
#include <tickgraph/backends/opencl/executor.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/program/scheduler.h>

namespace tickgraph::opencl {
namespace {

/// How far the host may run ahead of the device, which bounds the driver's memory and the delay of a stop.
constexpr size_t kMostQueuedCommands = 1024;
/// How long to wait for a loop on the device before sleeping between looks at the stop signal.
constexpr int64_t kEagerWaitNs = 200000;

Buffer host_bytes(void* data, size_t bytes) { return {.base = data, .size = bytes}; }

class OpenClPlan final : public DevicePlan {
 public:
  OpenClPlan(const Plan& plan, std::vector<BoundStep> bound, Residency& residency)
      : plan(plan), steps(std::move(bound)), residency(residency) {
    const Program& program = *plan.program;
    for (const BoundStep& step : steps) {
      workspace_bytes = std::max(workspace_bytes, step.workspace_bytes);
      reports |= step.reports;
    }
    slot_bytes.push_back(plan.arena_bytes);
    for (const View& input : program.inputs) slot_bytes.push_back(plan.bytes_of(input.buffer));
    for (const View& output : program.outputs) slot_bytes.push_back(plan.bytes_of(output.buffer));
    for (const Step& step : program.steps) {
      const auto* loop = std::get_if<LoopStep>(&step.work);
      if (loop != nullptr && !loop->condition) counted_trips.push_back(&loop->trip);
    }
  }

  std::unique_ptr<Executor> instantiate(Queue& queue) const override;
  std::string kernel_name(StepId step) const override {
    return steps[step].launches.empty() ? "host" : steps[step].description;
  }

  const Plan& plan;
  const std::vector<BoundStep> steps;
  Residency& residency;
  std::vector<size_t> slot_bytes;
  /// The trip counters of loops that have no condition, and so never make the host wait.
  std::vector<const View*> counted_trips;
  size_t workspace_bytes = 0;
  bool reports = false;
};

/// The scheduler's driver. It queues without waiting until the host needs a value, and takes the status words
/// along each time, so that no block is counted after a failure.
class PlanExecutor final : public Executor {
 public:
  PlanExecutor(const OpenClPlan& bound, CommandQueue& queue)
      : bound_(bound),
        plan_(bound.plan),
        program_(*plan_.program),
        queue_(queue),
        slots_(plan_.slot_count()),
        host_status_(bound.reports ? gpu::status_words(program_) : 0),
        leases_(bound.residency, [this] { wait(); }) {}

  void start(Frame& frame) override {
    frame_ = &frame;
    or_abandon([&] {
      if (frame.timed) queue_.begin_timing();
      prepare();
      if (Scheduler(program_, *this, frame).run()) fetch_outputs();
      check(clFlush(queue_.get()), "clFlush");
      queue_.end_timing();
    });
  }

  void finish(Frame& frame) override {
    frame_ = &frame;
    or_abandon([&] { wait(); });
    Tally& tally = frame.tally;
    // It comes before whatever ended the walk on the host, which ran ahead.
    if (failure_) {
      tally.failure = std::move(failure_);
      tally.block_entries = entries_at_failure_;
    }
    if (bound_.reports) gpu::add_counts(program_, host_status_, tally);
    const Leases::Traffic fetched = leases_.take_traffic();
    tally.transfer_bytes += fetched.bytes;
    tally.transfer_ns += static_cast<double>(fetched.ns);
    release();
  }

  bool drives(StepId step) const { return !frame_->timed && !bound_.steps[step].launches.empty(); }

  bool launch(StepId id) {
    if (queued_ >= kMostQueuedCommands) wait();
    if (failure_) return false;
    const Work& work = program_.steps[id].work;
    if (const auto* host = std::get_if<HostStep>(&work)) return run_on_host(id, *host);
    const int64_t began = frame_->timed ? steady_ns() : 0;
    const BoundStep& step = bound_.steps[id];
    for (const Launch& each : step.launches) {
      const std::optional<std::span<const Buffer>> weights = lease_weights(id, each);
      if (!weights) return false;
      enqueue(each, *weights, event_for(id, &each != step.launches.data()));
    }
    status_stale_ |= step.reports;
    device_loops_ |= std::holds_alternative<LoopStep>(work);
    if (frame_->timed) frame_->tally.times[id].dispatch_ns += static_cast<double>(steady_ns() - began);
    return true;
  }

  std::optional<int64_t> read(const View& view) {
    if (program_.is_constant(view)) {
      if (status_stale_) wait();
      word_ = read_integer(program_.buffers[view.buffer].constant, plan_.sizes(view.offset));
    } else {
      // A Bool lands in the low byte.
      word_ = 0;
      transfer(on_device(view), host_bytes(&word_, sizeof(word_)), element_size(program_.type_of(view)));
      wait();
    }
    return failure_ ? std::nullopt : std::optional(word_);
  }

  void write(const View& trip, int64_t value) {
    const bool counted = std::ranges::find(bound_.counted_trips, &trip) != bound_.counted_trips.end();
    if (++queued_ >= kMostQueuedCommands || (counted && status_stale_)) wait();
    queue_.fill(on_device(trip), value, 1);
  }

 private:
  /// After an exception no queued command may still touch the caller's memory.
  template <class Body>
  void or_abandon(const Body& body) {
    try {
      body();
    } catch (...) {
      if (device_loops_) queue_.stop_word().set(true);
      clFinish(queue_.get());
      if (device_loops_) queue_.stop_word().set(false);
      queue_.end_timing();
      release();
      throw;
    }
  }

  /// A host slot gets a twin on the device, filled anew by every run, so nothing stale is ever read. Twins
  /// come from the allocator's cache, so that a plan holds no memory between runs.
  void prepare() {
    for (size_t slot = 0; slot < slots_.size(); ++slot) {
      const size_t bytes = bound_.slot_bytes[slot];
      if (bytes == 0) continue;
      const Buffer& given = *frame_->slots[slot];
      queue_.check_context(given);
      slots_[slot] = given.on_host() ? queue_.allocate(bytes, {"staging"}) : given;
      if (given.on_host() && slot <= program_.inputs.size())
        transfer(given, slots_[slot], std::min(bytes, given.size));
    }
    if (bound_.workspace_bytes > 0) workspace_ = queue_.allocate(bound_.workspace_bytes, {"workspace"});
    if (!bound_.reports) return;
    std::ranges::fill(host_status_, 0);
    status_ = queue_.allocate(host_status_.size() * sizeof(uint64_t), {"status"});
    queue_.fill(status_, 0, host_status_.size());
  }

  void fetch_outputs() {
    for (size_t slot = 1 + program_.inputs.size(); slot < slots_.size(); ++slot) {
      const size_t bytes = bound_.slot_bytes[slot];
      if (bytes > 0 && frame_->slots[slot]->on_host()) fetches_.push_back(slot);
    }
    if (!device_loops_) enqueue_fetches();
  }

  void enqueue_fetches() {
    for (const size_t slot : fetches_)
      transfer(slots_[slot], *frame_->slots[slot],
               std::min(bound_.slot_bytes[slot], frame_->slots[slot]->size));
    fetches_.clear();
  }

  void release() {
    std::ranges::fill(slots_, Buffer());
    workspace_ = status_ = {};
    failure_.reset();
    fetches_.clear();
    leases_.end();
    events_.clear();
    status_stale_ = device_loops_ = false;
  }

  cl_event* event_for(StepId step, bool continues = false) {
    return frame_->timed ? events_.expect(step, continues) : nullptr;
  }

  Buffer on_device(const View& view) const {
    const Placement placement = plan_.place(view);
    const Buffer& slot = slots_[placement.slot];
    return {.base = slot.base, .offset = slot.offset + placement.byte_offset, .kind = MemoryKind::Device};
  }

  void transfer(const Buffer& from, const Buffer& to, size_t bytes) {
    if (bytes == 0) return;
    watch_device_loops();
    queue_.enqueue_copy(from, to, bytes, false, event_for(kNone));
    frame_->tally.transfer_bytes += bytes;
  }

  cl_mem memory_for(RunMemory which) {
    switch (which) {
      case RunMemory::Status: return memory_of(status_);
      case RunMemory::Workspace: return memory_of(workspace_);
      case RunMemory::StopWord: return queue_.stop_word().memory();
      case RunMemory::None: break;
    }
    return nullptr;
  }

  /// Nothing, with a failure in the tally, if they do not fit.
  std::optional<std::span<const Buffer>> lease_weights(StepId step, const Launch& launch) {
    try {
      return leases_.take(launch.weights);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::OutOfMemory) throw;
      frame_->tally.failure = {step, kNone, error.code(), error.what()};
      return std::nullopt;
    }
  }

  void enqueue(const Launch& launch, std::span<const Buffer> weights, cl_event* event) {
    const std::lock_guard lock(launch.kernel->mutex);
    cl_kernel kernel = launch.kernel->handle.get();
    cl_uint index = 0;
    auto next_weight = weights.begin();
    const auto pass = [&](const void* value, size_t size) {
      check(clSetKernelArg(kernel, index++, size, value), "clSetKernelArg");
    };
    const auto pass_memory = [&](cl_mem memory) { pass(static_cast<const void*>(&memory), sizeof(cl_mem)); };
    for (const Argument& argument : launch.arguments) {
      if (const auto* location = std::get_if<Location>(&argument)) {
        const Buffer& buffer = location->weight ? *next_weight++ : slots_[location->slot];
        const cl_ulong offset = buffer.offset + location->byte_offset;
        pass_memory(memory_of(buffer));
        pass(&offset, sizeof(offset));
      } else if (const auto* bytes = std::get_if<std::string>(&argument)) {
        pass(bytes->data(), bytes->size());
      } else {
        pass_memory(memory_for(std::get<RunMemory>(argument)));
      }
    }
    const size_t items = launch.thread_blocks * launch.threads;
    check(
        clEnqueueNDRangeKernel(queue_.get(), kernel, 1, nullptr, &items, &launch.threads, 0, nullptr, event),
        "clEnqueueNDRangeKernel");
    ++queued_;
  }

  /// Waits for any loop on the device, and passes a stop on to it. This comes before every transfer too,
  /// since a driver may block in one that was not asked to.
  void watch_device_loops() {
    if (!device_loops_) return;
    EventHandle marker;
    check(clEnqueueMarkerWithWaitList(queue_.get(), 0, nullptr, marker.out()), "clEnqueueMarkerWithWaitList");
    check(clFlush(queue_.get()), "clFlush");
    const int64_t eager_until = steady_ns() + kEagerWaitNs;
    bool stopping = false;
    while (query<cl_int>(clGetEventInfo, marker.get(), CL_EVENT_COMMAND_EXECUTION_STATUS) > CL_COMPLETE) {
      if (!stopping && frame_->stop.requested()) queue_.stop_word().set(stopping = true);
      if (steady_ns() < eager_until) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(50));
      }
    }
    if (stopping) queue_.stop_word().set(false);
    device_loops_ = false;
  }

  /// Waits for all that is queued, and notes a failure on the device.
  void wait() {
    watch_device_loops();
    enqueue_fetches();
    const size_t status_bytes = host_status_.size() * sizeof(uint64_t);
    if (status_stale_)
      queue_.enqueue_copy(status_, host_bytes(host_status_.data(), status_bytes), status_bytes, false);
    check(clFinish(queue_.get()), "clFinish");
    queued_ = 0;
    leases_.end();
    events_.collect(*frame_);
    if (!std::exchange(status_stale_, false) || failure_) return;
    failure_ = gpu::read_failure(program_, host_status_);
    if (failure_) entries_at_failure_ = frame_->tally.block_entries;
  }

  Tensor host_tensor(const View& view) const {
    const Shape shape(plan_.sizes(view.shape));
    const DataType type = program_.type_of(view);
    if (!program_.is_constant(view)) return Tensor::allocate(type, shape);
    const Buffer& constant = program_.buffers[view.buffer].constant.buffer();
    return {type, shape, constant.view(plan_.place(view).byte_offset, shape.elements() * element_size(type))};
  }

  bool run_on_host(StepId id, const HostStep& step) {
    // A member, so that the copies outlast the commands that fill them if one throws.
    host_values_.clear();
    for (const View& view : step.inputs) {
      const Value& value = host_values_.emplace_back(view ? Value(host_tensor(view)) : Value());
      if (view && !program_.is_constant(view))
        transfer(on_device(view), value.tensor().buffer(), value.tensor().bytes());
    }
    for (const View& view : step.outputs) host_values_.emplace_back(host_tensor(view));
    wait();
    if (failure_) return false;

    Tally& tally = frame_->tally;
    const std::span outputs = std::span(host_values_).subspan(step.inputs.size());
    const int64_t began = steady_ns();
    tally.failure = run_host_step(program_, id, std::span(host_values_).first(step.inputs.size()), outputs);
    if (tally.failure) return false;
    if (frame_->timed) {
      const int64_t ended = steady_ns();
      tally.times[id].inner_ns += static_cast<double>(ended - began);
      if (tally.events.size() < frame_->event_budget) tally.events.push_back({id, began, ended});
    }
    for (size_t i = 0; i < outputs.size(); ++i)
      transfer(outputs[i].tensor().buffer(), on_device(step.outputs[i]), outputs[i].tensor().bytes());
    wait();
    host_values_.clear();
    return true;
  }

  const OpenClPlan& bound_;
  const Plan& plan_;
  const Program& program_;
  CommandQueue& queue_;

  Frame* frame_ = nullptr;
  std::vector<Buffer> slots_;
  Buffer workspace_;
  Buffer status_;
  std::vector<uint64_t> host_status_;
  Leases leases_;
  std::vector<Value> host_values_;
  int64_t word_ = 0;
  /// Output slots that are still to be copied to the host.
  std::vector<size_t> fetches_;
  EventLog events_;
  size_t queued_ = 0;
  bool status_stale_ = false;
  bool device_loops_ = false;
  std::optional<Failure> failure_;
  std::vector<uint64_t> entries_at_failure_;
};

std::unique_ptr<Executor> OpenClPlan::instantiate(Queue& queue) const {
  return std::make_unique<PlanExecutor>(*this, static_cast<CommandQueue&>(queue));
}

}  // namespace

std::unique_ptr<DevicePlan> make_plan(const Plan& plan, std::vector<BoundStep> steps, Residency& residency) {
  return std::make_unique<OpenClPlan>(plan, std::move(steps), residency);
}

}  // namespace tickgraph::opencl
