#include <utility>

#include <tickgraph/base/fork.h>
#include <tickgraph/base/mutex.h>
#include <tickgraph/graph/model_builder.h>
#include <tickgraph/runtime/api/builder.h>
#include <tickgraph/runtime/api/internal/make_op.h>
#include <tickgraph/runtime/api/internal/objects.h>

namespace tickgraph::api {
namespace {

static_assert(std::is_same_v<tg_edge, ValueId> && TG_NO_EDGE == kNone);

using Values = GraphBuilder::Values;

/// A caller's function that fills regions.
struct RegionFiller {
  tg_region_function function;
  void* context;
};

Tensor copy_of_tensor(tg_value* value) {
  const Tensor tensor = expect_tensor(pin<ValueObject>(value)->value);
  if (!tensor.on_host()) fail(ErrorCode::InvalidArgument, "a model's constants must come from the host");
  return tensor.cloned();
}

DeclaredType to_declared(const tg_port& port) {
  DeclaredType declared{.type = to_type(port.type), .sequence = port.sequence, .optional = port.optional};
  if (port.rank < 0) return declared;
  if (std::cmp_greater(port.rank, kMaxRank))
    fail(ErrorCode::Unsupported, "an input may have at most ", kMaxRank, " axes, not ", port.rank);
  declared.shape.emplace();
  for (int32_t axis = 0; axis < port.rank; ++axis)
    declared.shape->push_back({port.shape[axis], or_empty(port.labels[axis])});
  return declared;
}

/// Makes each call one node of the user's model.
class BuilderObject {
 public:
  using Handle = tg_builder;
  static constexpr HandleKind kKind{5, "builder"};

  explicit BuilderObject(const char* name) : graph_(name) {}

  /// Runs a call's body. Region functions call back in, so the lock is recursive.
  template <class Body>
  static tg_status use(tg_builder* handle, const Body& body) {
    return guarded([&] {
      const auto self = pin<BuilderObject>(handle);
      const std::scoped_lock lock(self->mutex_);
      if (self->broken_)
        fail(ErrorCode::InvalidArgument, "the builder is unusable, since a branch or loop failed");
      body(*self);
    });
  }

  ValueId input(const tg_port& port, tg_value* default_value) {
    const char* name = required(port.name, "the input's name");
    return graph_.input(name, to_declared(port), default_value ? copy_of_tensor(default_value) : Tensor());
  }

  void output(const char* name, tg_edge edge) { graph_.output(name, known(edge)); }

  ValueId constant(tg_value* value, tg_edge like) {
    if (like != kNone) known(like);
    graph_.set_origin(kNone);
    const ValueId stored = graph_.constant(copy_of_tensor(value));
    return like == kNone ? stored : graph_.cast_like(stored, like);
  }

  tg_edges add(const tg_node& node) {
    const ForeignAttributes attributes =
        to_attributes(array(node.attributes, node.attribute_count, "attributes"));
    const Op op = node.custom_op != nullptr
                      ? pin<OpObject>(node.custom_op)->instantiate(attributes)
                      : with_context([&] { return text("op '", or_empty(node.op), "'"); },
                                     [&] { return make_op(required(node.op, "op"), attributes); });
    const Values inputs = edges(node.inputs);
    const size_t count = std::max<size_t>(node.output_count, 1);
    if (count > std::min<size_t>(op.traits().max_outputs, kMaxNodes))
      fail(ErrorCode::InvalidArgument, op.name(), " cannot have ", count, " outputs");
    graph_.begin_node(or_empty(node.name),
                      node.custom_op != nullptr ? pin<OpObject>(node.custom_op)->name() : node.op);
    return give(graph_.add(op, inputs, count));
  }

  tg_edges branch(const char* name, tg_edge selector, size_t arm_count, const RegionFiller& filler) {
    if (arm_count < 2) fail(ErrorCode::InvalidArgument, "a branch needs at least 2 arms, not ", arm_count);
    known(selector);
    return add_regions([&] {
      return graph_.branch(or_empty(name), selector, arm_count,
                           [&](size_t arm) { return fill(filler, arm, {}); });
    });
  }

  tg_edges loop(const char* name, tg_edge limit, tg_edge condition, tg_edges carried,
                const RegionFiller& filler) {
    Values inputs = edges(carried);
    inputs.insert(inputs.begin(), {known_or_none(limit), known_or_none(condition)});
    return add_regions([&] {
      return graph_.loop(or_empty(name), inputs,
                         [&](const Values& parameters) { return fill(filler, 0, parameters); });
    });
  }

  tg_edges call(const char* name, const Graph& model, std::span<const tg_argument> arguments) {
    Values inputs(model.inputs.size(), kNone);
    for (const tg_argument& argument : arguments) {
      const std::string_view port = required(argument.name, "an argument's name");
      const auto input = std::ranges::find(model.inputs, port, &GraphInput::name);
      if (input == model.inputs.end())
        fail(ErrorCode::InvalidArgument, "the called model has no input '", port, "'");
      inputs[input - model.inputs.begin()] = known_or_none(argument.edge);
    }
    return give(graph_.call(or_empty(name), model, inputs));
  }

  tg_model* finish() const {
    if (graph_.is_in_region())
      fail(ErrorCode::InvalidArgument, "a model cannot be finished inside a branch or loop");
    return create<ModelObject>(std::make_shared<Model>(GraphBuilder(graph_).finish()));
  }

 private:
  ValueId known(tg_edge edge) const {
    if (edge < 0 || std::cmp_greater_equal(edge, graph_.graph().values.size()))
      fail(ErrorCode::InvalidArgument, "the builder has no edge ", edge);
    return edge;
  }
  ValueId known_or_none(tg_edge edge) const { return edge == kNone ? kNone : known(edge); }
  Values edges(tg_edges list) const {
    Values values;
    for (const tg_edge edge : array(list.data, list.count, "edges")) values.push_back(known_or_none(edge));
    return values;
  }

  tg_edges give(Values outputs) {
    outputs_ = std::move(outputs);
    graph_.name_outputs(outputs_);
    return {outputs_.data(), outputs_.size()};
  }

  tg_edges add_regions(const std::function<Values()>& add_node) {
    try {
      return give(add_node());
    } catch (...) {
      broken_ = true;
      throw;
    }
  }

  Values fill(const RegionFiller& filler, size_t arm, const Values& parameters) {
    const std::string owner = describe_origin(graph_.graph(), graph_.current_origin());
    tg_edges results{};
    if (const HostCall call;
        !filler.function(filler.context, arm, {parameters.data(), parameters.size()}, &results))
      fail(ErrorCode::InvalidArgument, "the function that builds ", owner, " failed");
    return edges(results);
  }

  Mutex mutex_;
  ModelBuilder graph_;
  bool broken_ = false;
  Values outputs_;
};

}  // namespace
}  // namespace tickgraph::api

using namespace tickgraph::api;

tg_status tg_builder_create(const char* name, tg_builder** builder) {
  return guarded([&] {
    tg_builder*& result = cleared(builder, "builder");
    result = create<BuilderObject>(or_empty(name));
  });
}

tg_status tg_builder_release(tg_builder* builder) {
  return guarded([&] { release<BuilderObject>(builder); });
}

tg_status tg_builder_input(tg_builder* builder, const tg_port* port, tg_value* default_value, tg_edge* edge) {
  return BuilderObject::use(builder, [&](BuilderObject& self) {
    tg_edge& result = *required(edge, "edge");
    result = self.input(read_struct(required(port, "port")), default_value);
  });
}

tg_status tg_builder_output(tg_builder* builder, const char* name, tg_edge edge) {
  return BuilderObject::use(builder, [&](BuilderObject& self) { self.output(required(name, "name"), edge); });
}

tg_status tg_builder_constant(tg_builder* builder, tg_value* value, tg_edge like, tg_edge* edge) {
  return BuilderObject::use(builder, [&](BuilderObject& self) {
    tg_edge& result = *required(edge, "edge");
    result = self.constant(value, like);
  });
}

tg_status tg_builder_add(tg_builder* builder, const tg_node* node, tg_edges* outputs) {
  return BuilderObject::use(builder, [&](BuilderObject& self) {
    tg_edges& result = *required(outputs, "outputs");
    result = self.add(read_struct(required(node, "node")));
  });
}

tg_status tg_builder_branch(tg_builder* builder, const char* name, tg_edge selector, size_t arm_count,
                            tg_region_function arm, void* context, tg_edges* outputs) {
  return BuilderObject::use(builder, [&](BuilderObject& self) {
    tg_edges& result = *required(outputs, "outputs");
    result = self.branch(name, selector, arm_count, {required(arm, "arm"), context});
  });
}

tg_status tg_builder_loop(tg_builder* builder, const char* name, tg_edge limit, tg_edge condition,
                          tg_edges carried, tg_region_function body, void* context, tg_edges* outputs) {
  return BuilderObject::use(builder, [&](BuilderObject& self) {
    tg_edges& result = *required(outputs, "outputs");
    result = self.loop(name, limit, condition, carried, {required(body, "body"), context});
  });
}

tg_status tg_builder_call(tg_builder* builder, const char* name, tg_model* model,
                          const tg_argument* arguments, size_t argument_count, tg_edges* outputs) {
  return BuilderObject::use(builder, [&](BuilderObject& self) {
    tg_edges& result = *required(outputs, "outputs");
    result = self.call(name, pin<ModelObject>(model)->model->graph(),
                       array(arguments, argument_count, "arguments"));
  });
}

tg_status tg_builder_finish(tg_builder* builder, tg_model** model) {
  return BuilderObject::use(builder, [&](const BuilderObject& self) {
    tg_model*& result = cleared(model, "model");
    result = self.finish();
  });
}
