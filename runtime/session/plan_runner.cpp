#include <bit>

#include <tickgraph/base/checked.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/math/random.h>
#include <tickgraph/runtime/session/plan_runner.h>

namespace tickgraph {
namespace {

/// Integers this few are likely to be read by the host, to decide a size or a branch.
constexpr int64_t kMaxControlElements = 64;
/// A caller is handed at most this many times the memory that a counted output needs.
constexpr int64_t kMostRoomPerElement = 4;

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

void work_out_yields(ReadyPlan& ready, const Sizes& sizes) {
  ready.yield_shapes.clear();
  ready.yield_values.clear();
  for (const Yield& yield : ready.segment().yields) {
    const Shape& shape = ready.yield_shapes.emplace_back(sizes(yield.shape));
    const bool is_sizes = yield.kind == Yield::Kind::Sizes;
    ready.yield_values.push_back(is_sizes ? integer_tensor(yield.type, shape, sizes(yield.elements))
                                          : yield.constant);
  }
}

/// Whether the run itself decides the shape.
bool has_reported_size(const Segment& segment, const Yield& yield) {
  return std::ranges::any_of(yield.shape, [&](const Dim& size) {
    return size.is_counted() || (!segment.growing.empty() && size.is_run_time());
  });
}

/// A few sizes to each doubling, so that a result that grows a little on each run mostly finds a freed
/// buffer. A cache passes through all of them, so it gets fewer.
int64_t size_class(int64_t elements, bool is_cache) {
  const int64_t grain = std::bit_floor(static_cast<uint64_t>(elements)) / (is_cache ? 4 : 16);
  return round_up(elements, std::max<int64_t>(grain, 1));
}

const op::Random& random_op(const Program& program, const RandomStream& stream) {
  return *program.graph->nodes[stream.node].op.as<op::Random>();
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
  TraceRecorder& recorder = context_.recorder;
  const size_t key = signature_.key_of(entry);
  ReadyPlan* ready = latest_[key];
  if (ready == nullptr || !ready->segment().match(environment_, symbols_) || symbols_ != ready->matched) {
    const int64_t start_ns = recorder.profiled() ? steady_ns() : 0;
    std::optional<Cause> cause;
    ready = find_with_capacities(key);
    if (ready == nullptr) {
      ready = &prepare(entry, context_.engine->plan(signature_, entry, environment_,
                                                    recorder.profiled() ? &cause : nullptr));
      ready->segment().match(environment_, symbols_);
      if (symbols_ != ready->matched) resize(*ready);
    }
    latest_[key] = ready;
    const int64_t ns = recorder.profiled() ? steady_ns() - start_ns : 0;
    recorder.add_plan_time(ns);
    if (cause) {
      cause->ns = static_cast<double>(ns);
      recorder.add_planning(*std::move(cause));
    }
  }
  if (const std::optional<Split>& split = ready->segment().split; recorder.timed() && split)
    recorder.add_split(*split, ready->split_noted_in);
  ready->last_use = ++uses_;
  return *ready;
}

ReadyPlan* PlanRunner::find_with_capacities(size_t key) {
  const auto matches = [&](const ReadyPlan* ready) {
    return ready != nullptr && ready->segment().has_capacities() &&
           ready->segment().match(environment_, symbols_);
  };
  ReadyPlan* latest = latest_[key];
  for (ReadyPlan* ready : with_capacities_) {
    if (ready != latest && signature_.key_of(ready->entry) == key && matches(ready) &&
        symbols_ == ready->matched)
      return ready;
  }
  return matches(latest) && resize(*latest) ? latest : nullptr;
}

bool PlanRunner::resize(ReadyPlan& ready) {
  std::optional<Sizing> sizing = ready.segment().size(symbols_);
  if (!sizing || sizing->plan_symbols != ready.bound->plan->symbols) return false;
  ready.matched.reset();
  ready.sizing = *std::move(sizing);
  work_out_yields(ready, ready.sizing.sizes);
  ready.matched = symbols_;
  return true;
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
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    if (ready.segment().inputs[i] == kNone)
      ready.scalar_table = Tensor::zeros(DataType::Int64, hints(program.inputs[i].shape));
  }
  while (ready.results.size() + ready.reported.size() < program.outputs.size())
    ready.reported.push_back(Tensor::zeros(DataType::Int64, {}));
  const BoundPlan* key = ready.bound.get();
  with_capacities_.reserve(with_capacities_.size() + 1);
  ReadyPlan& kept = ready_[key] = std::move(ready);
  if (kept.segment().has_capacities()) with_capacities_.push_back(&kept);
  return kept;
}

/// Drops the older half at once, so that a stream of new shapes pays little for each.
void PlanRunner::evict_oldest() {
  std::vector<uint64_t> uses;
  uses.reserve(ready_.size());
  for (const auto& [key, ready] : ready_) uses.push_back(ready.last_use);
  const auto median = uses.begin() + std::ssize(uses) / 2;
  std::ranges::nth_element(uses, median);
  std::erase_if(with_capacities_, [&](const ReadyPlan* ready) { return ready->last_use < *median; });
  for (auto at = ready_.begin(); at != ready_.end();) {
    ReadyPlan*& latest = latest_[signature_.key_of(at->second.entry)];
    // Each entry keeps its latest plan, so that a graph of many stretches never evicts what it runs.
    at = at->second.last_use < *median && latest != &at->second ? ready_.erase(at) : std::next(at);
  }
}

void PlanRunner::clear() {
  ready_.clear();
  with_capacities_.clear();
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

void PlanRunner::reserve_caches(const ReadyPlan& ready) {
  std::vector<std::pair<ValueId, int64_t>> moves;
  for (const CacheInput& cache : ready.segment().caches) {
    const Room& room = environment_.provenance(cache.value).room;
    const int64_t capacity = ready.sizing.symbols[cache.capacity];
    const bool may_stay_dense =
        room.capacity == 0 && !cache.extended && capacity == ready.sizing.sizes(cache.length);
    if (room.capacity != capacity && !may_stay_dense) moves.emplace_back(cache.value, capacity);
  }
  environment_.reserve(moves);
}

void PlanRunner::fill_scalar_table(ReadyPlan& ready) {
  if (!ready.scalar_table.defined()) return;
  const std::span<int64_t> table = ready.scalar_table.span<int64_t>();
  const std::vector<int64_t>& symbols = ready.sizing.symbols;
  std::copy_n(symbols.begin(), std::min<size_t>(symbols.size(), kMaxLengthSymbols), table.begin());
  for (const RandomStream& stream : ready.segment().random_streams)
    table[stream.key_element] = static_cast<int64_t>(random_op(*ready.segment().program, stream).next_key());
}

void PlanRunner::read_reported(ReadyPlan& ready) {
  if (ready.reported.empty()) return;
  const Program& program = *ready.segment().program;
  const auto reported = [&](BufferId buffer) {
    return *ready.reported[program.buffers[buffer].index - ready.results.size()].data<int64_t>();
  };
  // Taking the key counted as one evaluation.
  for (const RandomStream& stream : ready.segment().random_streams) {
    if (ready.scalar_table.defined())
      *random_op(program, stream).evaluations += static_cast<uint32_t>(reported(stream.draws) - 1);
  }
  if (ready.reported.size() == ready.segment().random_streams.size()) return;
  symbols_ = ready.sizing.symbols;
  for (const Length& length : program.symbols->lengths()) {
    if (program.buffers[length.buffer].role == BufferRole::Output)
      symbols_[length.symbol] = reported(length.buffer);
  }
  program.symbols->update(final_sizes_, symbols_);
  work_out_yields(ready, final_sizes_);
}

Tensor PlanRunner::make_result(const ReadyPlan& ready, const ReadyPlan::Result& result) {
  const Yield& yield = ready.segment().yields[result.yield];
  const DataType type = yield.type;
  const bool is_reported = has_reported_size(ready.segment(), yield);
  const Shape shape =
      is_reported ? Shape(ready.bound->plan->sizes(yield.shape)) : ready.yield_shapes[result.yield];
  const bool is_cache = std::ranges::any_of(yield.shape, &Dim::is_run_time);
  // Under a limit, only a cache gets room to spare.
  const bool grows = !is_reported && (is_cache || (!context_.engine->options().backend.memory_limit &&
                                                   !std::ranges::all_of(yield.shape, &Dim::is_constant)));
  const auto allocate = [&](bool on_device, const char* role) {
    return allocating_for(ready, result.writer, [&](OriginId origin) {
      if (!grows) return context_.allocate(type, shape, on_device, {role, origin});
      const Buffer roomy =
          context_.allocate(type, {size_class(shape.elements(), is_cache)}, on_device, {role, origin})
              .buffer();
      return Tensor(type, shape, roomy.view(0, shape.elements() * element_size(type)));
    });
  };
  if (is_reported) return allocate(!result.output, "values");
  if (!result.output) return allocate(is_float(type) || shape.elements() > kMaxControlElements, "values");

  const Value& target = context_.outputs[*result.output];
  const bool fits = target.is_tensor() && target.tensor().type() == type &&
                    shape.elements() * element_size(type) <= target.tensor().buffer().size;
  if (fits && !context_.outputs_overlap_inputs && !context_.is_rehearsal)
    return {type, shape, target.tensor().buffer().view(0, shape.elements() * element_size(type))};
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
  reserve_caches(ready);
  fill_scalar_table(ready);
  auto slot = ready.slots.begin();
  *slot++ = &context_.arena;
  for (const ValueId input : ready.segment().inputs)
    *slot++ = &(input == kNone ? ready.scalar_table : environment_[input].tensor()).buffer();
  for (ReadyPlan::Result& result : ready.results) {
    result.tensor = make_result(ready, result);
    *slot++ = &result.tensor.buffer();
  }
  for (const Tensor& scalar : ready.reported) *slot++ = &scalar.buffer();
  context_.recorder.sample_memory(*context_.engine);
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
  read_reported(ready);
  publish(ready);
}

void PlanRunner::run(ReadyPlan& ready) {
  if (context_.is_rehearsal) return rehearse(ready);
  start(ready);
  finish(ready);
}

void PlanRunner::rehearse(ReadyPlan& ready) {
  const ResultsGuard guard(ready);
  const Program& program = *ready.bound->plan->program;
  context_.recorder.begin_plan(program, ready.tally, ready.trace_slot);
  for (const StepId step : program.blocks[kMainBlock].steps) {
    const auto* invalid = std::get_if<FailStep>(&program.steps[step].work);
    if (invalid == nullptr) continue;
    ready.tally.failure = {step, kNone, invalid->code, invalid->message};
    report(ready);
  }
  if (ready.executor) reserve_arena(ready);
  reserve_caches(ready);
  for (ReadyPlan::Result& result : ready.results) {
    result.tensor = make_result(ready, result);
    const Tensor zeros = Tensor::zeros(result.tensor.type(), result.tensor.shape());
    context_.queue.copy(zeros.buffer(), result.tensor.buffer(), zeros.bytes());
    context_.has_made_up_values = true;
  }
  publish(ready);
}

void PlanRunner::publish(ReadyPlan& ready) {
  const Segment& segment = ready.segment();
  auto result = ready.results.begin();
  for (size_t i = 0; i < segment.yields.size(); ++i) {
    const Yield& yield = segment.yields[i];
    const Shape& shape = ready.yield_shapes[i];
    if (yield.kind == Yield::Kind::Computed) {
      const std::optional<size_t> output = result->output;
      Tensor tensor = std::move(result++->tensor);
      // A counted output that fills enough of its room is handed over as it is, and spared a copy.
      Provenance provenance = yield.provenance;
      provenance.fresh = provenance.fresh || (output && !context_.keeps_on_device(*output) &&
                                              !context_.engine->options().backend.memory_limit &&
                                              shape.elements() >= tensor.elements() / kMostRoomPerElement);
      if (tensor.shape() != shape) tensor = {yield.type, shape, tensor.buffer()};
      environment_.set(yield.value, std::move(tensor), provenance);
    } else if (yield.kind == Yield::Kind::Alias) {
      Provenance provenance = yield.provenance;
      provenance.room = environment_.provenance(yield.source).room;
      environment_.set(
          yield.value,
          Tensor(yield.type, shape, environment_.share_with_room(yield.source).tensor().buffer()),
          provenance);
    } else {
      environment_.set(yield.value, ready.yield_values[i], yield.provenance);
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
  if (const auto* assertion = graph.nodes[node].op.as<op::Assert>(); assertion != nullptr)
    message = assertion->failure_message();
  if (std::holds_alternative<FailStep>(step.work) && !ready.sizing.symbols.empty()) {
    message = context_.engine->explain_failure(signature_, ready.entry, environment_, node).value_or(message);
  }
  fail(failure.code, describe_node(graph, node), ": ", message);
}

}  // namespace tickgraph
