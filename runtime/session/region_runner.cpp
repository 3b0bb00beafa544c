#include <utility>

#include <tickgraph/base/stop.h>
#include <tickgraph/compiler/lower/lowering.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/runtime/session/region_runner.h>

namespace tickgraph {
namespace {

/// An empty stack of rows of the declared type, with 0 for each size that is not stated.
Tensor declared_empty_stack(const DeclaredType& row, const DeclaredType& stack) {
  const DataType type = row.type != DataType::Undefined ? row.type : stack.type;
  Shape shape{0};
  const bool by_row = row.shape.has_value();
  if (const auto& sizes = by_row ? row.shape : stack.shape) {
    for (size_t axis = by_row ? 0 : 1; axis < sizes->size(); ++axis)
      shape.push_back(std::max<int64_t>((*sizes)[axis].size, 0));
  }
  return Tensor::allocate(type != DataType::Undefined ? type : DataType::Float32, shape);
}

}  // namespace

struct RegionRunner::LoopState {
  Entry chunk;
  const Node& node;
  RegionId body;
  size_t carried;
  int64_t limit;
  bool goes_on;
  int64_t trip = 0;
  std::vector<RowStack>& stacks;
  std::vector<std::pair<Value, Provenance>>& next;

  ~LoopState() {
    for (RowStack& stack : stacks) stack.clear();
    next.clear();
  }
  bool has_trips_left() const { return goes_on && trip < limit; }
};

RegionRunner::RegionRunner(RunContext& context, Signature& signature)
    : context_(context),
      signature_(signature),
      liveness_(signature.liveness()),
      graph_(liveness_.graph()),
      environment_(liveness_, context.queue, context.engine->backend().allocator()),
      plans_(context, signature, environment_) {}

template <class Body>
auto RegionRunner::naming_node_on_error(NodeId node, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    if (context_.recorder.trace().stopped_at != kNone) throw;
    context_.recorder.stop_at(node);
    fail(error.code(), describe_node(graph_, node), ": ", error.what());
  } catch (const Stopped&) {
    context_.stop_at(graph_, node);
  } catch (...) {
    context_.recorder.stop_at(node);
    throw;
  }
}

template <class Body>
void RegionRunner::explaining_failure(const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    if (guessed_stack_.empty() || error.code() != ErrorCode::RunFailed) throw;
    fail(error.code(), error.what(), " (", guessed_stack_, ")");
  }
}

void RegionRunner::start() {
  under_way_ = nullptr;
  guessed_stack_.clear();
  explaining_failure([&] { run_region(kMainRegion); });
}

void RegionRunner::finish() {
  if (ReadyPlan* ready = std::exchange(under_way_, nullptr)) {
    explaining_failure([&] {
      naming_node_on_error(liveness_.order(kMainRegion)[ready->entry.index], [&] { plans_.finish(*ready); });
    });
  }
}

void RegionRunner::run_region(RegionId region) {
  context_.recorder.enter(region);
  const std::vector<NodeId>& order = liveness_.order(region);
  for (size_t index = 0; index < order.size();) {
    if (context_.stop.requested()) context_.stop_at(graph_, order[index]);
    index = naming_node_on_error(order[index], [&] { return advance(region, index); });
  }
}

size_t RegionRunner::advance(RegionId region, size_t index) {
  const std::vector<NodeId>& order = liveness_.order(region);
  const NodeId id = order[index];
  const Node& node = graph_.nodes[id];
  const bool is_observed = context_.options.observer != nullptr;
  const bool is_control = !node.regions.empty();
  const std::vector<Value> observed_inputs =
      is_observed && !is_control ? host_values(node.inputs) : std::vector<Value>{};

  const bool may_compile = !context_.engine->options().reference &&
                           (is_observed ? !node.op.traits().dynamic
                                        : is_control || !node.op.traits().dynamic ||
                                              node.op.is<op::Identity>() || is_selection(node.op));
  ReadyPlan* ready =
      may_compile ? &plans_.find({is_observed ? Entry::Kind::Single : Entry::Kind::Span, region, index})
                  : nullptr;
  if (ready != nullptr && holds_streamed_loop(*ready))
    ready = &plans_.find({Entry::Kind::SpanToStack, region, index});
  if (ready != nullptr && ready->segment().end > index) {
    const size_t end = ready->segment().end;
    if (region == kMainRegion && end == order.size() && !is_observed && !context_.is_rehearsal) {
      plans_.start(*ready);
      under_way_ = ready;
      return end;
    }
    plans_.run(*ready);
    if (!is_observed) return end;
  } else if (node.op.is<op::Branch>()) {
    run_branch(id);
  } else if (is_control) {
    run_loop({Entry::Kind::LoopChunk, region, index});
  } else {
    evaluate(id);
  }
  if (is_observed && !is_control)
    (*context_.options.observer)(id, observed_inputs, host_values(node.outputs));
  for (const ValueId value : liveness_.dying(id)) environment_.release(value);
  for (const ValueId value : node.outputs) {
    if (!liveness_.needs_value(value)) environment_.release(value);
  }
  return index + 1;
}

bool RegionRunner::holds_streamed_loop(const ReadyPlan& ready) const {
  if (context_.streamed.empty() || ready.segment().end == ready.entry.index) return false;
  const std::vector<NodeId>& order = liveness_.order(ready.entry.region);
  const NodeId last = order[ready.segment().end - 1];
  return std::ranges::any_of(context_.streamed, [&](ValueId stack) {
    const NodeId loop = liveness_.producer(stack);
    return liveness_.position(order[ready.entry.index]) <= liveness_.position(loop) &&
           (liveness_.position(loop) <= liveness_.position(last) || liveness_.encloses(last, loop));
  });
}

void RegionRunner::evaluate(NodeId id) {
  const Node& node = graph_.nodes[id];
  const std::vector<ValueId>& dying = liveness_.dying(id);
  inputs_.clear();
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const ValueId input = node.inputs[i];
    // Handing over the last share lets a sequence change in place.
    const bool is_last_use = input != kNone && environment_[input].is_sequence() &&
                             std::ranges::count(dying, input) > 0 &&
                             std::ranges::count(node.inputs, input) == 1;
    inputs_.push_back(is_last_use ? environment_.take(input) : environment_.share(input));
    const bool needs_host = !node.op.traits().moves_handles || is_shape_input(node.op, i);
    if (needs_host && context_.engine->options().backend.device.kind != DeviceKind::Cpu)
      inputs_.back() = to_host(inputs_.back(), context_.queue);
  }
  outputs_.assign(node.outputs.size(), {});
  const int64_t start_ns = context_.recorder.timed() ? steady_ns() : 0;
  Evaluation call{inputs_, outputs_, &context_.engine->host_allocator()};
  node.op.run(call);
  context_.recorder.add_evaluation(id, outputs_, start_ns);
  inputs_.clear();
  for (size_t i = 0; i < outputs_.size(); ++i) environment_.set(node.outputs[i], std::move(outputs_[i]));
}

std::vector<Value> RegionRunner::host_values(std::span<const ValueId> values) {
  std::vector<Value> result;
  for (const ValueId value : values) result.push_back(to_host(environment_.share(value), context_.queue));
  return result;
}

int64_t RegionRunner::read_scalar(ValueId value, DataType type, const char* role) {
  const Value content = to_host(environment_.share(value), context_.queue);
  if (!content.is_tensor() || content.tensor().elements() != 1 ||
      content.tensor().type() == DataType::String) {
    fail(ErrorCode::RunFailed, "expected one number as the ", role, ", got ", content);
  }
  return type == DataType::Bool ? static_cast<int64_t>(read_real(content.tensor(), 0) != 0)
                                : read_integer(content.tensor(), 0);
}

void RegionRunner::release_locals(RegionId region) {
  const Region& source = graph_.regions[region];
  for (const ValueId value : source.parameters) environment_.release(value);
  for (const ValueId value : source.results) {
    if (value != kNone && liveness_.region_of_value(value) == region) environment_.release(value);
  }
}

void RegionRunner::run_branch(NodeId id) {
  const Node& node = graph_.nodes[id];
  const int64_t branch = read_scalar(node.inputs.front(), DataType::Int64, "selector");
  if (branch < 0 || branch >= std::ssize(node.regions))
    fail(ErrorCode::RunFailed, Failure::bad_index(kNone, id, branch, std::ssize(node.regions)).message);
  const RegionId region = node.regions[branch];
  if (context_.is_rehearsal) rehearse_other_branches(node, region);
  run_region(region);
  const std::vector<ValueId>& results = graph_.regions[region].results;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!liveness_.needs_value(node.outputs[i])) continue;
    Provenance provenance = environment_.provenance(results[i]);
    provenance.fresh = provenance.fresh && liveness_.region_of_value(results[i]) == region;
    environment_.set(node.outputs[i], environment_.share_with_room(results[i]), provenance);
  }
  release_locals(region);
}

void RegionRunner::rehearse_other_branches(const Node& node, RegionId taken) {
  const ValueId selector = node.inputs.front();
  const Provenance& known = environment_.provenance(selector);
  if (liveness_.stored(selector) != nullptr || known.constant || known.dynamic_elements) return;
  for (const RegionId region : node.regions) {
    try {
      if (region != taken) run_region(region);
    } catch (const Error& error) {
      // A branch may be invalid for these shapes, which is no fault until a run takes it.
      if (error.code() != ErrorCode::RunFailed) throw;
    }
    release_locals(region);
  }
}

std::pair<Value, Provenance> RegionRunner::carry(ValueId value, ValueId parameter) {
  const Provenance& known = environment_.provenance(value);
  Provenance provenance{.dynamic_axes = known.dynamic_axes};
  const bool keeps_room = known.room.owner == parameter;
  const int64_t capacity = keeps_room ? known.room.capacity : 0;
  Value content = keeps_room ? environment_.share_with_room(value) : environment_.share(value);
  provenance = as_cache(liveness_, parameter, content, provenance, capacity);
  return {std::move(content), provenance};
}

bool RegionRunner::has_short_cache(const LoopState& loop) const {
  return std::ranges::any_of(graph_.regions[loop.body].parameters, [&](ValueId parameter) {
    const CacheUse* use = liveness_.cache_use(parameter);
    if (use == nullptr || !use->grows) return false;
    const Room& room = environment_.provenance(parameter).room;
    return room.owner == kNone || environment_[parameter].tensor().shape()[room.axis] < 2;
  });
}

void RegionRunner::run_loop(const Entry& entry) {
  const NodeId id = liveness_.order(entry.region)[entry.index];
  const Node& node = graph_.nodes[id];
  const ValueId limit = node.inputs[op::Loop::kLimit];
  const ValueId condition = node.inputs[op::Loop::kCondition];
  LoopLists& lists = loop_lists_[id];
  LoopState loop{.chunk = entry,
                 .node = node,
                 .body = node.regions.front(),
                 .carried = carried_count(node),
                 .limit = limit == kNone ? INT64_MAX : read_scalar(limit, DataType::Int64, "trip limit"),
                 .goes_on = condition == kNone || read_scalar(condition, DataType::Bool, "condition") != 0,
                 .stacks = lists.stacks,
                 .next = lists.next};
  // Carried shapes settle within the first trips or keep growing, and a size below 2 is never a symbol.
  constexpr int64_t kTripsToSettle = 3;
  if (context_.is_rehearsal) std::tie(loop.limit, loop.goes_on) = std::pair(kTripsToSettle + 1, true);
  const auto is_streamed = [&](ValueId stack) { return liveness_.producer(stack) == id; };
  const bool streams = std::ranges::any_of(context_.streamed, is_streamed);
  loop.stacks.resize(node.outputs.size() - loop.carried, RowStack(context_, node.origin));
  const std::vector<ValueId>& parameters = graph_.regions[loop.body].parameters;
  for (size_t i = 0; i < loop.carried; ++i) {
    const ValueId initial = node.inputs[op::Loop::kFirstCarried + i];
    if (!liveness_.needs_value(node.outputs[i])) continue;
    auto [value, provenance] = carry(initial, parameters[1 + i]);
    environment_.set(parameters[1 + i], std::move(value), provenance);
  }

  // A chunk of no trips runs no node, but tells the shapes of the stacked outputs.
  if (!loop.has_trips_left() && !loop.stacks.empty()) run_chunk(loop, 0);
  const bool may_compile = !context_.engine->options().reference && context_.options.observer == nullptr;
  bool in_chunks = false;
  while (loop.has_trips_left()) {
    if (context_.stop.requested()) context_.stop_at(graph_, id);
    const bool tries_chunk =
        may_compile && (in_chunks || loop.trip <= kTripsToSettle) && !has_short_cache(loop);
    // Rows that no longer match the first must fail on their own trip, so a chunk after single trips starts
    // with one.
    const int64_t most_trips =
        streams || (loop.trip > 0 && !in_chunks && !loop.stacks.empty()) ? 1 : loop.limit - loop.trip;
    const TraceRecorder::TripMark mark = context_.recorder.begin_trips();
    const int64_t first_trip = loop.trip;
    in_chunks = tries_chunk && run_chunk(loop, most_trips);
    if (!in_chunks) run_trip(loop);
    context_.recorder.end_trips(mark, id, first_trip, loop.trip - first_trip);
  }

  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!liveness_.needs_value(node.outputs[i])) continue;
    if (i < loop.carried && !liveness_.outlives(node.outputs[i], entry.index + 1)) {
      // Taking a cache would copy it.
      environment_.release(parameters[1 + i]);
    } else if (i < loop.carried) {
      Provenance provenance = environment_.provenance(parameters[1 + i]);
      provenance.fresh = provenance.fresh || provenance.room.capacity > 0;
      provenance.room = {};
      environment_.set(node.outputs[i], environment_.take(parameters[1 + i]), provenance);
    } else {
      environment_.set(node.outputs[i], finish_stack(loop, i), {.fresh = true, .dynamic_axes = 1});
    }
  }
}

bool RegionRunner::run_chunk(LoopState& loop, int64_t most_trips) {
  const auto set_count = [&](ValueId value, int64_t count) {
    const Tensor tensor = context_.allocate(DataType::Int64, {}, false, {});
    *tensor.data<int64_t>() = count;
    environment_.set(value, tensor);
  };
  set_count(environment_.chunk_first_trip(), loop.trip);
  set_count(environment_.chunk_trips(), most_trips);
  ReadyPlan& ready = plans_.find(loop.chunk);
  const auto stack_of = [&](ValueId output) -> RowStack& {
    return loop
        .stacks[std::ranges::find(loop.node.outputs, output) - loop.node.outputs.begin() - loop.carried];
  };
  if (ready.segment().end == loop.chunk.index) {
    if (loop.has_trips_left()) return false;
    for (const Yield& empty : ready.segment().empty_stacks) {
      stack_of(empty.value).add_rows(Tensor::allocate(empty.type, Shape(ready.sizing.sizes(empty.shape))), 0);
    }
    return false;
  }
  if (!ready.segment().growing.empty())
    set_count(environment_.chunk_trips(),
              ready.segment().trips_that_fit(ready.sizing, std::min(most_trips, kMaxChunkTrips)));
  plans_.run(ready);
  const int64_t trips =
      context_.is_rehearsal ? 1 : read_scalar(environment_.chunk_trips(), DataType::Int64, "trip count");
  loop.trip += trips;
  loop.goes_on = loop.goes_on && goes_on(environment_.chunk_condition());
  for (const ValueId output : std::span(loop.node.outputs).subspan(loop.carried)) {
    if (!liveness_.needs_value(output)) continue;
    const Tensor rows = environment_.take(output).tensor();
    stack_of(output).add_rows(rows, trips);
    if (trips > 0 && std::ranges::count(context_.streamed, output) > 0)
      stream_row(output, {rows.type(), Shape(std::span(rows.shape()).subspan(1)), rows.buffer()});
  }
  return true;
}

void RegionRunner::run_trip(LoopState& loop) {
  const Region& body = graph_.regions[loop.body];
  if (liveness_.needs_value(body.parameters.front())) {
    const Tensor trip = context_.allocate(DataType::Int64, {}, false, {});
    *trip.data<int64_t>() = loop.trip;
    environment_.set(body.parameters.front(), trip, {.dynamic_elements = true});
  }
  run_region(loop.body);
  ++loop.trip;
  if (body.results.front() != kNone) loop.goes_on = goes_on(body.results.front());

  loop.next.resize(loop.carried);
  for (size_t i = 0; i < loop.node.outputs.size(); ++i) {
    if (!liveness_.needs_value(loop.node.outputs[i])) continue;
    const ValueId result = body.results[1 + i];
    if (i < loop.carried) {
      loop.next[i] = carry(result, body.parameters[1 + i]);
    } else {
      const Tensor row = environment_.share(result).tensor();
      loop.stacks[i - loop.carried].add_row(row);
      if (std::ranges::count(context_.streamed, loop.node.outputs[i]) > 0)
        stream_row(loop.node.outputs[i], row);
    }
  }
  release_locals(loop.body);
  for (size_t i = 0; i < loop.carried; ++i) {
    if (liveness_.needs_value(loop.node.outputs[i]))
      environment_.set(body.parameters[1 + i], std::move(loop.next[i].first), loop.next[i].second);
  }
}

bool RegionRunner::goes_on(ValueId condition) {
  return read_scalar(condition, DataType::Bool, "condition") != 0 || context_.is_rehearsal;
}

void RegionRunner::stream_row(ValueId stack, const Tensor& row) {
  if (context_.is_rehearsal) return;
  Tensor copy = row.on_host() ? row.cloned() : to_host(row, context_.queue).tensor();
  if (!(*context_.options.on_row)(std::move(copy))) context_.stop_at(graph_, liveness_.producer(stack));
}

Tensor RegionRunner::finish_stack(LoopState& loop, size_t output) {
  RowStack& stack = loop.stacks[output - loop.carried];
  if (stack.has_form()) return stack.finish();
  const ValueId row = graph_.regions[loop.body].results[1 + output];
  const Tensor empty =
      declared_empty_stack(graph_.values[row].declared, graph_.values[loop.node.outputs[output]].declared);
  if (empty.rank() == 1 || std::ranges::count(empty.shape(), 0) > 1) {
    guessed_stack_ = text(
        describe_origin(graph_, loop.node.origin), " made no trips, and the model does not declare ",
        "the sizes of the rows that it stacks, so its result was taken to be ", empty.type(), empty.shape());
  }
  return empty;
}

}  // namespace tickgraph
