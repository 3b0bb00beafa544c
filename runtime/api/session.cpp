#include <tickgraph/runtime/api/internal/profiling_hook.h>
#include <tickgraph/runtime/api/internal/runner.h>

namespace tickgraph::api {
namespace {

EngineOptions to_engine_options(const tg_session_options& given) {
  const Device device = parse_device(given.device != nullptr ? given.device : "cpu");
  claim(device.kind);
  return {
      .backend = {.device = device,
                  .threads = given.threads == 0 ? 1 : given.threads,
                  .precision = to_enum(given.precision, Precision::Bf16, "precision"),
                  .control = to_enum(given.control, ControlMode::PersistentKernel, "control"),
                  .memory_limit = given.memory_limit == 0 ? std::nullopt : std::optional(given.memory_limit),
                  .cache_folder = or_empty(given.cache_folder)},
      .optimize = !given.no_optimize};
}

template <class T>
int64_t or_minus_one(const std::optional<T>& value) {
  return value ? static_cast<int64_t>(*value) : -1;
}

}  // namespace

SessionObject::SessionObject(const ModelObject& from, const tg_session_options& given)
    : model(from),
      options(to_engine_options(given)),
      profile(given.profile),
      session(*model.model, options, given.stream),
      hook(std::make_shared<ProfilingHook>(model.model->shared_graph())),
      runner(std::make_unique<Runner>(*this)) {}

SessionObject::~SessionObject() = default;

void SessionObject::renew_session() { std::construct_at(&session, *model.model, options); }

SessionUse::SessionUse(tg_session* handle, bool waiting) : object_(pin<SessionObject>(handle)) {
  claim(object_->options.backend.device.kind);
  const uint32_t self = fork_generation() + 1;
  if (uint32_t user = 0; !object_->user_.compare_exchange_strong(user, self, std::memory_order_acquire)) {
    if (user != self) {
      fail(ErrorCode::InvalidArgument,
           "another thread was using the session when this process was forked: make a new session of the "
           "model");
    }
    fail(ErrorCode::InvalidArgument,
         "the session is in use by another call: give each thread its own session of the model");
  }
  if (waiting || !object_->runner->started()) return;
  object_->user_.store(0, std::memory_order_release);
  fail(ErrorCode::InvalidArgument, "the session has a run that was started and not waited for");
}

}  // namespace tickgraph::api

using namespace tickgraph;
using namespace tickgraph::api;

tg_status tg_session_create(tg_model* model, const tg_session_options* options, tg_session** session) {
  return guarded([&] {
    tg_session*& result = cleared(session, "session");
    result = create<SessionObject>(*pin<ModelObject>(model), read_struct(options));
  });
}

tg_status tg_session_release(tg_session* session) {
  return guarded([&] { release<SessionObject>(session); });
}

tg_status tg_session_run(tg_session* session, const tg_input* inputs, size_t input_count,
                         const tg_run_options* options, tg_value** results) {
  return guarded([&] {
    SessionUse(session)->runner->run(array(inputs, input_count, "inputs"), read_struct(options), results);
  });
}

tg_status tg_session_start(tg_session* session, const tg_input* inputs, size_t input_count,
                           const tg_run_options* options) {
  return guarded([&] {
    SessionUse(session)->runner->start(array(inputs, input_count, "inputs"), read_struct(options));
  });
}

tg_status tg_session_wait(tg_session* session, tg_value** results) {
  return guarded([&] { SessionUse(session, true)->runner->wait(results); });
}

tg_status tg_session_prepare(tg_session* session, const tg_input* inputs, size_t input_count,
                             const tg_run_options* options) {
  return guarded([&] {
    SessionUse(session)->runner->prepare(array(inputs, input_count, "inputs"), read_struct(options));
  });
}

tg_status tg_session_cancel(tg_session* session) {
  return guarded([&] { pin<SessionObject>(session)->runner->cancel(); });
}

tg_status tg_session_bind_input(tg_session* session, const char* name, tg_value* value) {
  return guarded([&] { SessionUse(session)->runner->bindings().bind_input(required(name, "name"), value); });
}

tg_status tg_session_bind_output(tg_session* session, const char* name, tg_value* value) {
  return guarded([&] { SessionUse(session)->runner->bindings().bind_output(required(name, "name"), value); });
}

tg_status tg_session_feed_back(tg_session* session, const char* output, const char* input,
                               tg_value* initial) {
  return guarded(
      [&] { SessionUse(session)->runner->bindings().feed_back(output, required(input, "input"), initial); });
}

tg_status tg_session_reset(tg_session* session) {
  return guarded([&] { SessionUse(session)->runner->bindings().reset(); });
}

tg_status tg_session_node_state(tg_session* session, size_t id, tg_node_state* state) {
  return guarded([&] {
    const SessionUse use(session);
    const std::vector<Origin>& origins = use->session.graph().origins;
    check_index(id, origins.size(), "node");
    const Origin& origin = origins[id];
    const NodeState& node = use->runner->node_states()[id];
    write_struct(state, "state",
                 {.name = origin.name.c_str(),
                  .op = origin.op.c_str(),
                  .path = origin.path.c_str(),
                  .id = node.id,
                  .parent = origin.parent,
                  .executions = node.executions,
                  .branch = or_minus_one(node.branch),
                  .branch_counts = node.branch_counts.data(),
                  .arm_count = node.branch_counts.size(),
                  .trips = or_minus_one(node.trips),
                  .inner_ns = or_minus_one(node.inner_ns),
                  .outer_ns = or_minus_one(node.outer_ns),
                  .group = or_minus_one(node.group),
                  .active = node.active,
                  .executed = node.executed});
  });
}
