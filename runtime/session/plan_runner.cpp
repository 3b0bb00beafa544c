#include <tickgraph/runtime/session/plan_runner.h>

namespace tickgraph {
namespace {

/// Integers this few are likely to be read by the host, to decide a size or a branch.
constexpr int64_t kMaxControlElements = 64;

/// For each buffer, a node of the last step that writes it, or kNone.
std::vector<NodeId> find_writers(const Program& program) {
  std::vector<NodeId> writers(program.buffers.size(), kNone);
  for (const Step& step : program.steps) {
    for_each_buffer(step.work, [&](BufferId buffer, bool writes) {
      if (writes && !step.nodes.empty()) writers[buffer] = step.nodes.front();
    });
  }
  return writers;
}

/// The writer of the largest value that is live when the arena is fullest, or kNone.
NodeId node_at_peak(const Plan& plan) {
  if (plan.live_at_peak.empty()) return kNone;
  const auto bytes_of = [&](BufferId buffer) { return plan.bytes_of(buffer); };
  return find_writers(*plan.program)[std::ranges::max(plan.live_at_peak, {}, bytes_of)];
}

/// Drops a plan's share in its results however its run ends.
class ResultsGuard {
 public:
  explicit ResultsGuard(ReadyPlan& ready) : ready_(&ready) {}
  ResultsGuard(const ResultsGuard&) = delete;
  ResultsGuard& operator=(const ResultsGuard&) = delete;
  ~ResultsGuard() {
    if (ready_ == nullptr) return;
    for (ReadyPlan::Result& result : ready_->results) result.tensor = {};
  }
  void keep() { ready_ = nullptr; }

 private:
  ReadyPlan* ready_;
};

}  // namespace

ReadyPlan& PlanRunner::find(const Entry& entry) {
  const size_t key = signature_.key_of(entry);
  ReadyPlan* ready = latest_[key];
  if (ready == nullptr || !ready->segment().match(environment_, symbols_) ||
      symbols_ != ready->bound->symbols) {
    const int64_t start_ns = context_.recorder.timed() ? steady_ns() : 0;
    ready = latest_[key] = &prepare(entry, context_.engine->plan(signature_, entry, environment_));
    if (context_.recorder.timed()) context_.recorder.add_plan_time(steady_ns() - start_ns);
  }
  ready->last_use = ++uses_;
  return *ready;
}

ReadyPlan& PlanRunner::prepare(const Entry& entry, std::shared_ptr<const BoundPlan> bound) {
  if (const auto found = ready_.find(bound.get()); found != ready_.end()) return found->second;
  if (ready_.size() >= Engine::kMaxPlans) evict_oldest();

  ReadyPlan ready{.bound = std::move(bound), .entry = entry};
  if (ready.bound->device) ready.executor = ready.bound->device->instantiate(*context_.device_queue);
  ready.slots.resize(ready.bound->plan->slot_count());
  const std::vector<Yield>& yields = ready.segment().yields;
  const std::vector<ValueId>& outputs = signature_.liveness().outputs();
  const Program& program = *ready.bound->plan->program;
  const std::vector<NodeId> writers = find_writers(program);
  for (size_t i = 0; i < yields.size(); ++i) {
    if (yields[i].kind != Yield::Kind::Computed) continue;
    ReadyPlan::Result& result = ready.results.emplace_back(i);
    result.writer = writers[program.outputs[ready.results.size() - 1].buffer];
    const auto output = std::ranges::find(outputs, yields[i].value);
    if (output != outputs.end() && entry.kind != Entry::Kind::LoopChunk)
      result.output = output - outputs.begin();
  }
  const BoundPlan* key = ready.bound.get();
  return ready_[key] = std::move(ready);
}

/// Drops the older half at once, so that a stream of new shapes pays little for each.
void PlanRunner::evict_oldest() {
  std::vector<uint64_t> uses;
  uses.reserve(ready_.size());
  for (const auto& [key, ready] : ready_) uses.push_back(ready.last_use);
  const auto median = uses.begin() + std::ssize(uses) / 2;
  std::ranges::nth_element(uses, median);
  for (auto at = ready_.begin(); at != ready_.end();) {
    ReadyPlan*& latest = latest_[signature_.key_of(at->second.entry)];
    // Each entry keeps its latest plan, so that a graph of many stretches never evicts what it runs.
    at = at->second.last_use < *median && latest != &at->second ? ready_.erase(at) : std::next(at);
  }
}

void PlanRunner::clear() {
  ready_.clear();
  std::ranges::fill(latest_, nullptr);
}

template <class Allocate>
auto PlanRunner::allocating_for(const ReadyPlan& ready, NodeId node, const Allocate& allocate) {
  const Liveness& liveness = signature_.liveness();
  if (node == kNone) return allocate(kNone);
  try {
    return allocate(liveness.graph().nodes[node].origin);
  } catch (const Error& error) {
    context_.recorder.stop_at(liveness.order(ready.entry.region)[ready.entry.index]);
    fail(error.code(), describe_node(liveness.graph(), node), ": ", error.what());
  }
}

void PlanRunner::reserve_arena(const ReadyPlan& ready) {
  const Plan& plan = *ready.bound->plan;
  Buffer& arena = context_.arena;
  if (arena.base != nullptr && plan.arena_bytes <= arena.size) return;
  // Sizes that creep upwards would otherwise move the arena on every run.
  const size_t least = context_.engine->options().backend.memory_limit ? 0 : arena.size + arena.size / 16;
  const auto shape = AllocationShape::bytes(std::max({plan.arena_bytes, least, size_t{1}}));
  arena = {};
  arena = allocating_for(ready, node_at_peak(plan), [&](OriginId origin) {
    return context_.engine->backend().allocator().allocate(shape, context_.queue.stream(), {"arena", origin});
  });
}

Tensor PlanRunner::make_result(const ReadyPlan& ready, const ReadyPlan::Result& result) {
  const DataType type = ready.segment().yields[result.yield].type;
  const Shape& shape = ready.bound->yield_shapes[result.yield];
  const auto allocate = [&](bool on_device, const char* role) {
    return allocating_for(ready, result.writer, [&](OriginId origin) {
      return context_.allocate(type, shape, on_device, {role, origin});
    });
  };
  if (!result.output) return allocate(is_float(type) || shape.elements() > kMaxControlElements, "values");

  const Value& target = context_.outputs[*result.output];
  const bool fits = target.is_tensor() && target.tensor().type() == type &&
                    shape.elements() * element_size(type) <= target.tensor().buffer().size;
  if (fits && !context_.outputs_overlap_inputs) return {type, shape, target.tensor().buffer()};
  return allocate(target.is_tensor() ? !target.tensor().on_host() : context_.keeps_on_device(*result.output),
                  "output");
}

Frame PlanRunner::frame_of(ReadyPlan& ready) {
  return {ready.slots, context_.stop, ready.tally, context_.recorder.timed(),
          context_.recorder.events_left()};
}

void PlanRunner::start(ReadyPlan& ready) {
  ResultsGuard guard(ready);
  context_.recorder.begin_plan(*ready.bound->plan->program, ready.tally, ready.trace_slot);
  if (ready.executor) reserve_arena(ready);
  auto slot = ready.slots.begin();
  *slot++ = &context_.arena;
  for (const ValueId input : ready.segment().inputs) *slot++ = &environment_[input].tensor().buffer();
  for (ReadyPlan::Result& result : ready.results) {
    result.tensor = make_result(ready, result);
    *slot++ = &result.tensor.buffer();
  }
  context_.recorder.sample_memory(context_.engine->backend().allocator());
  Frame frame = frame_of(ready);
  if (ready.executor) ready.executor->start(frame);
  guard.keep();
}

void PlanRunner::finish(ReadyPlan& ready) {
  const ResultsGuard guard(ready);
  Frame frame = frame_of(ready);
  if (ready.executor) ready.executor->finish(frame);
  if (ready.tally.failure) report(ready);
  context_.recorder.add_plan(ready.bound, ready.tally, ready.trace_slot);
  publish(ready);
}

void PlanRunner::publish(ReadyPlan& ready) {
  const Segment& segment = ready.segment();
  auto result = ready.results.begin();
  for (size_t i = 0; i < segment.yields.size(); ++i) {
    const Yield& yield = segment.yields[i];
    if (yield.kind == Yield::Kind::Computed) {
      environment_.set(yield.value, std::move(result++->tensor), yield.provenance);
    } else if (yield.kind == Yield::Kind::Alias) {
      environment_.set(yield.value,
                       environment_.share(yield.source).tensor().reshaped(ready.bound->yield_shapes[i]),
                       yield.provenance);
    } else {
      environment_.set(yield.value, ready.bound->yield_values[i], yield.provenance);
    }
  }
  for (const ValueId value : segment.releases) environment_.release(value);
}

void PlanRunner::report(ReadyPlan& ready) {
  const Failure failure = *ready.tally.failure;
  const Graph& graph = signature_.liveness().graph();
  const Step& step = ready.bound->plan->program->steps[failure.step];
  const NodeId node = failure.node != kNone ? failure.node : step.nodes.front();
  context_.recorder.stop_at(node);
  context_.recorder.add_plan(ready.bound, ready.tally, ready.trace_slot);
  if (failure.code == ErrorCode::Cancelled) context_.stop_at(graph, node);

  std::string message = failure.message;
  if (std::holds_alternative<FailStep>(step.work) && !ready.bound->symbols.empty()) {
    message = context_.engine->explain_failure(signature_, ready.entry, environment_, node).value_or(message);
  }
  fail(failure.code, describe_node(graph, node), ": ", message);
}

}  // namespace tickgraph
