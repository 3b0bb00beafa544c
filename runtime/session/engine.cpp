#include <sstream>

#include <tickgraph/base/log.h>
#include <tickgraph/compiler/specialize/traced.h>
#include <tickgraph/graph/passes/expose.h>
#include <tickgraph/graph/passes/speculation/speculation.h>
#include <tickgraph/runtime/session/engine.h>

namespace tickgraph {
namespace {

constexpr size_t kMaxRoutes = 16;
constexpr size_t kMaxVariants = 32;

/// The graph's own outputs of those names, or nothing if one is missing.
std::optional<std::vector<ValueId>> declared_outputs(const Graph& graph, std::span<const std::string> names) {
  std::vector<ValueId> values;
  if (names.empty()) std::ranges::transform(graph.outputs, std::back_inserter(values), &GraphOutput::value);
  for (const std::string& name : names) {
    const auto output = std::ranges::find(graph.outputs, name, &GraphOutput::name);
    if (output == graph.outputs.end()) return std::nullopt;
    values.push_back(output->value);
  }
  return values;
}

}  // namespace

std::shared_ptr<Engine> Model::engine(const EngineOptions& options) {
  if (options.backend.memory_limit) return std::make_shared<Engine>(graph_, options);
  const std::scoped_lock lock(mutex_);
  std::erase_if(engines_, [](const std::weak_ptr<Engine>& engine) { return engine.expired(); });
  for (const std::weak_ptr<Engine>& candidate : engines_) {
    if (auto engine = candidate.lock(); engine && engine->options() == options) return engine;
  }
  auto engine = std::make_shared<Engine>(graph_, options);
  engines_.push_back(engine);
  return engine;
}

Route::Route(std::shared_ptr<const Graph> graph, std::vector<ValueId> outputs,
             std::span<const std::string> names, std::vector<bool> overridden)
    : names_(names.begin(), names.end()),
      overridden_(std::move(overridden)),
      schedule_(std::make_shared<const Schedule>(std::move(graph), std::move(outputs), overridden_)) {}

const std::string& Route::output_name(size_t index) const {
  return names_.empty() ? schedule_->graph().outputs[index].name : names_[index];
}

Engine::Engine(std::shared_ptr<const Graph> graph, const EngineOptions& options)
    : graph_(std::move(graph)),
      options_(options),
      backend_(create_backend(options.backend)),
      host_allocator_(backend_->allocator().kind() == MemoryKind::Host ? backend_->allocator()
                                                                       : Allocator(host_resource())) {}

std::shared_ptr<Route> Engine::route(std::span<const std::string> names,
                                     const std::vector<bool>& overridden) {
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<Route>& route : routes_) {
    if (route->serves(names, overridden)) return route;
  }
  std::shared_ptr<const Graph> graph = graph_;
  std::optional<std::vector<ValueId>> outputs = declared_outputs(*graph, names);
  if (!outputs) {
    graph = std::make_shared<const Graph>(expose_values(*graph, names));
    outputs = declared_outputs(*graph, {});
  }
  auto route = std::make_shared<Route>(graph, *outputs, names, overridden);
  const bool guesses = options_.optimize && !options_.reference;
  if (std::optional<Graph> rewritten = guesses ? rewrite_with_guesses(*graph) : std::nullopt) {
    route->guessing_ = std::make_unique<Route>(std::make_shared<const Graph>(*std::move(rewritten)), *outputs,
                                               names, overridden);
  }
  routes_.push_front(std::move(route));
  if (routes_.size() > kMaxRoutes) routes_.pop_back();
  return routes_.front();
}

std::shared_ptr<const BoundPlan> Engine::plan(Route& route, const Entry& entry, Environment& environment) {
  const std::scoped_lock lock(mutex_);
  Route::Compiled& compiled = route.compiled_[route.key_of(entry)];
  // All cached plans come first, since trying to bind a variant allocates even if its guards then refuse.
  for (const Route::CachedVariant& cached : compiled.variants) {
    if (!cached.variant->segment.match(environment, symbols_)) continue;
    if (const auto found = cached.plans.find(symbols_); found != cached.plans.end()) return found->second;
  }
  for (Route::CachedVariant& cached : compiled.variants) {
    if (auto plan = try_to_bind(cached, environment)) return plan;
  }
  compiled.variants.push_front({compile(route, entry, environment, compiled.history)});
  if (compiled.variants.size() > kMaxVariants) compiled.variants.pop_back();
  auto plan = try_to_bind(compiled.variants.front(), environment);
  if (!plan) fail(ErrorCode::Internal, "a program does not accept the inputs that it was compiled for");
  return plan;
}

std::optional<std::string> Engine::explain_failure(const Route& route, const Entry& entry,
                                                   Environment& environment, NodeId node) {
  History history;
  const Segment segment = compile_segment(context(route), entry, environment, history);
  for (const Step& step : segment.program->steps) {
    const auto* invalid = std::get_if<FailStep>(&step.work);
    if (invalid != nullptr && step.nodes.front() == node) return invalid->message;
  }
  return std::nullopt;
}

std::shared_ptr<const Variant> Engine::compile(Route& route, const Entry& entry, Environment& environment,
                                               History& history) {
  const int64_t start_ns = steady_ns();
  auto variant = std::make_shared<Variant>(compile_segment(context(route), entry, environment, history));
  const Program& program = *variant->segment.program;
  if (program.steps.empty()) return variant;
  if (logger().enabled(LogLevel::Debug)) {
    std::istringstream listing(to_string(program));
    for (std::string line; std::getline(listing, line);) log(LogLevel::Debug, line);
  }
  check_step_terms(program, &Dim::hint);
  variant->device = backend_->compile(program, constants_);
  log(LogLevel::Info, "compiled ", variant->segment.end - entry.index, " nodes into ", program.steps.size(),
      " steps for ", options_.backend.device, " in ", (steady_ns() - start_ns) / 1000, " us");
  return variant;
}

std::shared_ptr<const BoundPlan> Engine::try_to_bind(Route::CachedVariant& cached, Environment& environment) {
  const Segment& segment = cached.variant->segment;
  std::vector<int64_t>& symbols = symbols_;
  if (!segment.match(environment, symbols)) return nullptr;
  std::optional<Sizes> sizes = segment.program->symbols->evaluate(symbols);
  if (!sizes) return nullptr;

  auto bound = std::make_shared<BoundPlan>(cached.variant, symbols);
  bound->plan =
      std::make_shared<const Plan>(bind_program(segment.program, *std::move(sizes), backend_->alignment()));
  if (cached.variant->device) bound->device = cached.variant->device->bind(*bound->plan);
  for (const Yield& yield : segment.yields) {
    const Shape& shape = bound->yield_shapes.emplace_back(bound->plan->sizes(yield.shape));
    const bool is_sizes = yield.kind == Yield::Kind::Sizes;
    bound->yield_values.push_back(
        is_sizes ? integer_tensor(yield.type, shape, bound->plan->sizes(yield.elements)) : yield.constant);
  }

  if (cached.ages.size() == kMaxPlans) {
    cached.plans.erase(cached.ages.front());
    cached.ages.pop_front();
  }
  cached.ages.push_back(symbols);
  return cached.plans[symbols] = std::move(bound);
}

}  // namespace tickgraph
