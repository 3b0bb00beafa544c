#pragma once

#include <algorithm>

#include <tickgraph/runtime/session/session.h>
#include <tickgraph/runtime/session/trace_recorder.h>

namespace tickgraph {

/// A session's queue, which also reports its copies to the trace.
class RecordingQueue final : public Queue {
 public:
  RecordingQueue(Queue& queue, TraceRecorder& recorder) : queue_(queue), recorder_(recorder) {}
  Stream stream() const override { return queue_.stream(); }
  void copy(const Buffer& from, const Buffer& to, size_t bytes) override {
    const bool is_transfer = recorder_.timed() && from.on_host() != to.on_host();
    const int64_t start_ns = is_transfer ? steady_ns() : 0;
    if (bytes > 0) queue_.copy(from, to, bytes);
    if (is_transfer) recorder_.add_transfer(bytes, steady_ns() - start_ns);
  }
  void copy_all(std::span<const PitchedCopy> copies) override {
    const auto is_transfer = [](const PitchedCopy& each) { return each.from.on_host() != each.to.on_host(); };
    std::ranges::any_of(copies, is_transfer) ? Queue::copy_all(copies) : queue_.copy_all(copies);
  }

 private:
  Queue& queue_;
  TraceRecorder& recorder_;
};

/// What the parts of a session share.
struct RunContext {
  RunContext(std::shared_ptr<Engine> shared_engine, Stream stream)
      : engine(std::move(shared_engine)),
        device_queue(engine->backend().create_queue(stream)),
        queue(*device_queue, recorder) {}

  std::shared_ptr<Engine> engine;
  std::unique_ptr<Queue> device_queue;
  TraceRecorder recorder;
  RecordingQueue queue;
  StopSignal stop;
  /// One for all plans, since only one runs at a time.
  Buffer arena;

  /// The present run's.
  RunOptions options;
  std::span<Value> outputs;
  /// Whether a bound output shares memory with an input, and so may be written only at the end.
  bool outputs_overlap_inputs = false;

  /// The stacked outputs whose rows go to `options.on_row`.
  std::vector<ValueId> streamed;
  /// Session::prepare walks the graph as a run does, but with zeros for whatever a plan would compute.
  bool is_rehearsal = false;
  bool has_made_up_values = false;

  bool keeps_on_device(size_t output) const {
    return !options.keep_on_device.empty() && options.keep_on_device[output];
  }
  /// Strings are always on the host.
  Tensor allocate(DataType type, const Shape& shape, bool on_device, Holder holder) const {
    return on_device && type != DataType::String
               ? engine->backend().allocator().tensor(type, shape, queue.stream(), holder)
               : engine->host_allocator().tensor(type, shape, nullptr, holder);
  }
  /// Ends the run at that node, with the reason that the stop signal gives.
  [[noreturn]] void stop_at(const Graph& graph, NodeId node) {
    recorder.stop_at(node);
    if (stop.timed_out()) fail(ErrorCode::Timeout, "the run timed out at ", describe_node(graph, node));
    fail(ErrorCode::Cancelled, "the run was cancelled at ", describe_node(graph, node));
  }
};

}  // namespace tickgraph
