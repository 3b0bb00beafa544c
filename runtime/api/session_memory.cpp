#include <tickgraph/runtime/api/internal/runner.h>

using namespace tickgraph;
using namespace tickgraph::api;

namespace {

MemoryStatistics statistics_of(tg_session* session) {
  return SessionUse(session)->session.backend().allocator().statistics();
}

std::vector<tg_memory_usage> group(const MemoryStatistics& statistics, tg_grouping grouping) {
  std::vector<tg_memory_usage> groups;
  if (to_enum<int32_t>(grouping, TG_BY_HOLDER, "grouping") == TG_BY_HOLDER) {
    for (const HolderUsage& usage : statistics.by_holder()) {
      groups.push_back({.size = sizeof(tg_memory_usage),
                        .bytes = usage.bytes,
                        .live_buffers = usage.buffers,
                        .role = usage.holder.role,
                        .node = usage.holder.node});
    }
    return groups;
  }
  for (const ShapeUsage& usage : statistics.by_shape()) {
    groups.push_back({.size = sizeof(tg_memory_usage),
                      .bytes = usage.bytes,
                      .live_buffers = usage.live_buffers,
                      .type = static_cast<tg_type>(usage.shape.type),
                      .length = usage.shape.length,
                      .cached_buffers = usage.cached_buffers,
                      .uses = usage.uses,
                      .role = "",
                      .node = -1});
  }
  return groups;
}

}  // namespace

tg_status tg_session_allocate(tg_session* session, tg_type type, const int64_t* shape, size_t rank,
                              tg_value** value) {
  return guarded([&] {
    tg_value*& result = cleared(value, "value");
    const SessionUse use(session);
    Tensor tensor = use->session.backend().allocator().tensor(to_type(type), to_shape(shape, rank),
                                                              use->session.queue().stream(), {"application"});
    result = create<ValueObject>(std::move(tensor), use->options.backend.device);
  });
}

tg_status tg_session_copy(tg_session* session, tg_value* from, tg_value* to) {
  return guarded([&] {
    const SessionUse use(session);
    const Tensor source = expect_tensor(use->runner->bindings().take(from));
    const Tensor target = expect_tensor(use->runner->bindings().take(to));
    if (source.type() != target.type() || source.elements() != target.elements() ||
        source.type() == DataType::String)
      fail(ErrorCode::InvalidArgument, "cannot copy ", source, " to ", target);
    if (source.bytes() != 0) use->session.queue().copy(source.buffer(), target.buffer(), source.bytes());
  });
}

tg_status tg_session_stream(tg_session* session, void** stream) {
  return guarded([&] { *required(stream, "stream") = SessionUse(session)->session.queue().stream(); });
}

tg_status tg_session_order_streams(tg_session* session, void* earlier, void* later) {
  return guarded([&] {
    // It touches nothing that a run changes, so it needs no turn with the session.
    const auto object = pin<SessionObject>(session);
    const Device& device = object->options.backend.device;
    if (device.kind != DeviceKind::Cuda)
      fail(ErrorCode::InvalidArgument, "the session is on ", device, ", which has no CUDA streams");
    claim(device.kind);
    if (required(earlier, "earlier") != later)
      object->session.backend().allocator().order_after(earlier, later);
  });
}

tg_status tg_session_memory(tg_session* session, tg_memory_statistics* statistics) {
  return guarded([&] {
    const MemoryStatistics now = statistics_of(session);
    write_struct(statistics, "statistics",
                 {.live_bytes = now.live_bytes,
                  .cached_bytes = now.cached_bytes,
                  .peak_bytes = now.peak_bytes,
                  .limit = now.limit.value_or(0),
                  .hits = now.hits,
                  .misses = now.misses,
                  .evictions = now.evictions});
  });
}

tg_status tg_session_memory_usage(tg_session* session, tg_grouping grouping,
                                  void (*visit)(void*, const tg_memory_usage*), void* context) {
  return guarded([&] {
    required(visit, "visit");
    for (const tg_memory_usage& usage : group(statistics_of(session), grouping)) visit(context, &usage);
  });
}

tg_status tg_session_trim(tg_session* session) {
  return guarded([&] { SessionUse(session)->session.trim(); });
}
