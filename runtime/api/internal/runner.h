#pragma once

#include <tickgraph/runtime/api/internal/bindings.h>
#include <tickgraph/runtime/api/internal/session_object.h>
#include <tickgraph/runtime/api/internal/worker.h>

namespace tickgraph::api {

/// Takes a session through a run, whole or in two halves, as the C functions of these names describe.
class Runner {
 public:
  explicit Runner(SessionObject& owner);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  void run(std::span<const tg_input> inputs, const tg_run_options& asked, tg_value** results);
  void start(std::span<const tg_input> inputs, const tg_run_options& asked);
  void wait(tg_value** results);
  void prepare(std::span<const tg_input> inputs, const tg_run_options& asked);
  /// For any thread.
  void cancel();

  bool started() const { return started_; }
  Bindings& bindings() { return bindings_; }
  /// Of the last run, derived on first use.
  const std::vector<NodeState>& node_states();

 private:
  void read_arguments(std::span<const tg_input> inputs, const tg_run_options& asked);
  void begin(std::span<const tg_input> inputs, const tg_run_options& asked);
  /// Calls a part of a run, and ends the run if that throws.
  template <class Part>
  void attempt(const Part& part);
  void tell_hook(bool succeeded);
  void launch();
  void wait_for_worker();
  /// In a forked child, lets go of the parent's worker. Tells whether there was one.
  bool leave_inherited_worker();
  [[noreturn]] void leave_parents_run();

  SessionObject& owner_;
  Bindings bindings_;
  RunOptions options_;
  /// What `options_` refers to.
  RowListener on_row_;
  std::string streamed_;
  StopSignal::Poll callers_poll_ = nullptr;
  void* callers_context_ = nullptr;
  bool hook_waits_ = false;
  bool started_ = false;
  /// Catches a cancel that comes before the worker has begun.
  std::atomic<bool> cancelled_ = false;
  std::optional<std::vector<NodeState>> states_;
  /// Only on the CPU, where Session::start would not return before the run had ended.
  std::unique_ptr<Worker> worker_;
};

}  // namespace tickgraph::api
