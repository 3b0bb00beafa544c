#include <tickgraph/base/stop.h>
#include <tickgraph/compiler/lower/lowering.h>
#include <tickgraph/compiler/specialize/specializer.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/movement/cache_update.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/movement/layout.h>

namespace tickgraph {
namespace {

/// A step does nothing when a count is 0. That is right if its results are then empty too, and for the few
/// ops whose rules allow for it.
bool suits_empty_counts(const TracedNode& node) {
  const Op& op = node.op;
  if (op.is<op::Concat>() || op.is<op::Reduce>() || op.is<op::Gather>() || op.is<op::GatherND>()) return true;
  for (const Operand& operand : node.operands) {
    for (const Dim& size : operand.shape) {
      const auto vanishes = [&](const TensorType& output) {
        return exact_quotient(product(output.shape), size).has_value();
      };
      if (size.is_counted() && !std::ranges::all_of(node.outputs, vanishes)) return false;
    }
  }
  return true;
}

bool is_too_large_at_its_bound(const TensorType& output) {
  return std::ranges::any_of(output.shape, &Dim::is_counted) &&
         hints(output.shape).elements() > kMaxCountedBytes / static_cast<int64_t>(element_size(output.type));
}

/// Those that a later lowering may look back through.
bool is_worth_defining(const Op& op) {
  return op.is<op::Elementwise>() || op.is<op::Cast>() || op.is<op::Softmax>() || op.is<op::MatMul>();
}

/// Whether the value is also an output, but for its shape and type. Attention whose weights must be written
/// out anyway would compute them twice if it became one step.
bool is_also_output(const Liveness& liveness, ValueId value) {
  const auto origin = [&](ValueId seen) {
    for (seen = liveness.source_of(seen); liveness.producer(seen) != kNone;) {
      const Node& node = liveness.graph().nodes[liveness.producer(seen)];
      if (!node.op.is<op::Reshape>() && !node.op.is<op::Cast>()) break;
      seen = liveness.source_of(node.inputs.front());
    }
    return seen;
  };
  return std::ranges::count(liveness.outputs(), origin(value), origin) > 0;
}

}  // namespace

Segment compile_segment(const CompileContext& context, const Entry& entry, Environment& environment,
                        History& history) {
  // A chunk that fails may have shown which sizes grow, or that two of them need symbols of their own.
  constexpr int kMostAttempts = 3;
  for (int attempt = 1;; ++attempt) {
    const auto known_growth = history.growth;
    Segment segment = Specializer(context, environment, history).compile(entry);
    if (segment.end > entry.index || history.growth == known_growth || attempt == kMostAttempts)
      return segment;
  }
}

Specializer::Specializer(const CompileContext& context, Environment& environment, History& history)
    : context_(context),
      liveness_(context.liveness),
      graph_(liveness_.graph()),
      environment_(environment),
      history_(history),
      emit_(liveness_.shared_graph(), context.backend, context.constants),
      folder_(emit_, context.optimize) {
  for (const ValueId output : liveness_.outputs())
    model_outputs_.insert({output, liveness_.source_of(output)});
}

Segment Specializer::compile(const Entry& entry) && {
  segment_.end = entry.index;
  ends_at_stacks_ = entry.kind == Entry::Kind::SpanToStack;
  if (entry.kind != Entry::Kind::LoopChunk) {
    compile_span(entry);
    return finish();
  }
  const Emitter::Mark start = emit_.mark();
  try {
    compile_chunk(liveness_.order(entry.region)[entry.index]);
    ++segment_.end;
  } catch (const GraphBreak& stop) {
    segment_.split = {emit_.node(), stop.reason};
    emit_.roll_back(start);
  }
  return finish();
}

void Specializer::compile_span(const Entry& entry) {
  const std::vector<NodeId>& order = liveness_.order(entry.region);
  const size_t last = entry.kind == Entry::Kind::Single ? entry.index + 1 : order.size();
  size_t& end = segment_.end;
  for (; end < last; ++end) {
    const Emitter::Mark start = emit_.mark();
    try {
      compile_node(order[end]);
    } catch (const GraphBreak& stop) {
      segment_.split = {emit_.node(), stop.reason};
      emit_.roll_back(start);
      emit_.program().symbols->take_undecided();
      break;
    } catch (const Diverged&) {
      end = order.size();
      return;
    }
  }
  for (const NodeId id : std::span(order).subspan(entry.index, end - entry.index)) {
    emit_.set_node(id);
    for (const ValueId output : graph_.nodes[id].outputs) {
      const bool is_observed = entry.kind == Entry::Kind::Single;
      if (is_observed || liveness_.outlives(output, end)) yield(output, values_.at(output));
    }
    for (const ValueId value : liveness_.dying(id)) {
      if (!environment_[value].is_none() && entry.kind != Entry::Kind::Single)
        segment_.releases.push_back(value);
    }
  }
}

void Specializer::compile_node(NodeId id) {
  poll_stop();
  const Node& node = graph_.nodes[id];
  emit_.set_node(id);
  emit_.program().symbols->attribute_guards_to(id);
  const Emitter::Mark start = emit_.mark();
  try {
    if (node.op.is<op::Branch>()) {
      compile_conditional(id);
    } else if (node.op.is<op::Loop>()) {
      compile_loop(id);
    } else {
      std::vector<Traced> results = compile_op(id, node);
      for (size_t i = 0; i < results.size(); ++i) values_[node.outputs[i]] = std::move(results[i]);
    }
    require_decided();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::OutOfMemory || error.code() == ErrorCode::Device) throw;
    require_decided();
    emit_.roll_back(start);
    emit_.emit(FailStep{error.code(), error.what()});
    throw Diverged();
  }
}

void Specializer::require_decided() {
  if (emit_.program().symbols->take_undecided())
    throw GraphBreak("it depends on a count that only the data can tell");
}

Traced Specializer::compile_selection(const Node& node) {
  if (history_.fixed_sizes_only) throw GraphBreak("the size of its result depends on the data");
  std::vector<Operand> operands;
  Views inputs;
  for (const ValueId input : node.inputs) {
    operands.push_back(operand_of(input, false));
    inputs.push_back(input == kNone ? View{} : lookup(input).to_view(emit_));
  }
  const Emitter::Mark start = emit_.mark();
  const View result = lower_selection(emit_, node.op, operands, inputs);
  if (!result || emit_.refused_since(start)) throw GraphBreak("the size of its result depends on the data");
  return Traced::of(emit_, result);
}

std::vector<Traced> Specializer::compile_op(NodeId id, const Node& node) {
  if (node.op.is<op::Identity>()) return {lookup(node.inputs.front())};
  if (is_selection(node.op)) return {compile_selection(node)};
  if (node.op.traits().dynamic)
    throw GraphBreak("its result is a sequence or an optional, or has a size that depends on the data");
  if (const auto* shape_of = node.op.as<op::ShapeOf>()) {
    Dims sizes = shape_of->select(lookup(node.inputs.front()).shape);
    const Dims shape{std::ssize(sizes)};
    return {Traced::of_sizes(emit_, DataType::Int64, shape, std::move(sizes))};
  }

  // A Cast takes nothing but a type from its second input, so that must not keep it from folding.
  std::span<const ValueId> inputs = node.inputs;
  Op op = node.op;
  if (const auto* cast = op.as<op::Cast>(); cast != nullptr && inputs.size() > 1 && inputs[1] != kNone) {
    op = op::Cast{lookup(inputs[1]).type, cast->saturate};
    inputs = inputs.first(1);
  }
  TracedNode traced{.id = id,
                    .op = op,
                    .ends_model = !node.outputs.empty() && model_outputs_.contains(node.outputs.front())};
  for (size_t i = 0; i < inputs.size(); ++i) {
    traced.operands.push_back(operand_of(inputs[i], is_shape_input(op, i)));
    traced.inputs.push_back(inputs[i] == kNone ? nullptr : &lookup(inputs[i]));
  }
  traced.outputs = op.infer(traced.operands, node.outputs.size());
  if (std::ranges::count(traced.outputs, DataType::String, &TensorType::type) > 0)
    throw GraphBreak("it makes strings");

  require_decided();
  if (std::ranges::any_of(traced.outputs, is_too_large_at_its_bound) || !suits_empty_counts(traced))
    throw GraphBreak("it cannot work on a count that is not yet known");
  if (std::vector<Traced> results = folder_.fold_constants(traced); !results.empty()) return results;
  // A comparison that only a run can decide is left to a kernel.
  if (std::vector<Traced> results = folder_.fold_sizes(traced);
      !emit_.program().symbols->take_undecided() && !results.empty())
    return results;
  std::vector<Traced> results = lower(traced);
  const auto needs_hint = [&](ValueId output) { return liveness_.feeds_shape(output); };
  if (std::ranges::any_of(node.outputs, needs_hint) && !results.front().is_constant(emit_)) {
    const std::vector<Value> hints = folder_.hints(traced);
    for (size_t i = 0; i < hints.size(); ++i) results[i].hinted = hints[i].tensor();
  }
  return results;
}

Operand Specializer::operand_of(ValueId value, bool shapes_result) {
  if (value == kNone) return {};
  const Traced* traced = &lookup(value);
  if (shapes_result && traced->symbolic.empty() && !traced->is_constant(emit_) && !traced->hinted.defined()) {
    if (environment_[value].is_none() || std::ranges::count(shadowed_, value) > 0)
      throw GraphBreak("its shape comes from values that the run computes");
    traced = &(values_[value] = import(value, true));
  }
  Operand operand{.type = traced->type, .shape = traced->shape, .symbolic = traced->symbolic};
  if (!traced->symbolic.empty()) return operand;
  const bool is_short = is_integer(traced->type) && hints(traced->shape).elements() <= kMaxSymbolicElements;
  if (traced->is_constant(emit_) && (shapes_result || is_short)) {
    if (!emit_.is_cheap_constant(traced->view))
      fail(ErrorCode::RunFailed, "expected a few sizes or axes, got ", operand);
    operand.constant = emit_.constant_value(traced->view);
  } else if (shapes_result) {
    emit_.program().symbols->pin_all();
    operand.constant = traced->hinted;
  }
  return operand;
}

Views Specializer::apply_rule(const TracedNode& node, LoweringRule rule) {
  Views inputs(node.inputs.size());
  bool reads_nothing = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (node.inputs[i] == nullptr || is_shape_input(node.op, i)) continue;
    inputs[i] = node.inputs[i]->to_view(emit_);
    reads_nothing = reads_nothing || is_empty(inputs[i].shape);
  }
  if (reads_nothing && !node.op.is<op::Concat>() && !node.op.is<op::CacheUpdate>()) return {};

  const bool in_place = !inputs.empty() && may_extend_in_place(node.id, inputs.front()) &&
                        std::ranges::none_of(node.outputs.front().shape, &Dim::is_counted);
  const LoweringContext context{emit_,
                                node.op,
                                node.operands,
                                inputs,
                                node.outputs,
                                context_.optimize,
                                context_.is_discrete_device,
                                in_place,
                                node.ends_model};
  const Emitter::Mark start = emit_.mark();
  const bool may_be_attention = context_.optimize && node.op.is<op::MatMul>() &&
                                !is_also_output(liveness_, graph_.nodes[node.id].inputs.front());
  Views outputs = may_be_attention ? lower_attention(context) : Views{};
  const bool is_attention = !outputs.empty();
  if (!is_attention) outputs = rule(context);
  if (outputs.empty() || emit_.refused_since(start)) return {};

  if (in_place) note_extended(outputs.front());
  const bool is_new = std::ranges::count(inputs, outputs.front().buffer, &View::buffer) == 0;
  if (context_.optimize && is_worth_defining(node.op) && is_new && !is_attention &&
      !emit_.is_constant(outputs.front()))
    emit_.define(outputs.front(), node.op, std::move(inputs));
  return outputs;
}

std::vector<Traced> Specializer::lower(TracedNode& node) {
  const auto allocate_outputs = [&] {
    Views views;
    for (const TensorType& output : node.outputs) views.push_back(emit_.temporary(output.type, output.shape));
    return views;
  };
  Views outputs;
  const Emitter::Mark start = emit_.mark();
  const LoweringRule rule = find_lowering(node.op.name());
  if (rule != nullptr && std::ranges::all_of(node.outputs, is_empty, &TensorType::shape)) {
    // An empty list of sizes is known, so that a shape that is joined from it stays symbolic.
    const TensorType& first = node.outputs.front();
    if (node.outputs.size() == 1 && is_integer(first.type) && same(first.shape, Dims{0}))
      return {Traced::of_sizes(emit_, first.type, first.shape, {})};
    outputs = allocate_outputs();
  } else if (rule != nullptr) {
    outputs = apply_rule(node, rule);
  }
  if (outputs.empty()) {
    const char* reason = rule == nullptr ? "its op has only a reference kernel"
                         : emit_.refused_since(start)
                             ? "the device has no kernel for these types or sizes"
                             : "no compiled form covers its types, attributes or sizes";
    emit_.roll_back(start);
    HostStep step{.node = node.id, .outputs = outputs = allocate_outputs(), .reason = reason};
    for (const Traced* input : node.inputs)
      step.inputs.push_back(input == nullptr ? View{} : emit_.dense(input->to_view(emit_)));
    if (!context_.backend.takes_run_time_sizes(step) && !lengths_of(step).empty())
      throw GraphBreak("it runs on the host, with sizes that change while the plan runs");
    emit_.emit(std::move(step));
  }
  std::vector<Traced> results;
  results.reserve(outputs.size());
  for (View& output : outputs) results.push_back(Traced::of(emit_, std::move(output)));
  return results;
}

}  // namespace tickgraph
