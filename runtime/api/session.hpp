#pragma once

#include <chrono>

#include <tickgraph/runtime/api/model.hpp>

namespace tickgraph {
inline namespace v1 {

struct SessionOptions {
  /// `cpu`, `cuda[:N]` or `opencl[:N]`.
  std::string device = "cpu";
  int threads = 1;
  bool optimize = true;
  bool profile = false;
  /// The most bytes to take from the device. 0 for no limit.
  uint64_t memory_limit = 0;
  tg_precision precision = TG_PRECISION_FP32;
  tg_control control = TG_CONTROL_AUTOMATIC;
  /// Where compiled GPU kernels are kept. Empty for the user's cache folder.
  std::string cache_folder = {};
  /// The caller's `cudaStream_t` or `cl_command_queue`.
  void* stream = nullptr;
};

struct RunOptions {
  /// The values wanted, which may be any that the model names. Empty for its outputs.
  std::vector<std::string> outputs = {};
  /// Zero for none.
  std::chrono::nanoseconds timeout = {};
  bool keep_on_device = false;
  /// Overrides the session's `profile`.
  std::optional<bool> profile = {};
  /// Asked now and then on the thread that runs or waits; true cancels the run. It must not throw.
  std::function<bool()> interrupted = {};
  /// Given what each trip of a loop adds to a stacked output, on the host, as soon as it is made. False
  /// cancels the run. It is called on the thread that runs, and must not throw.
  std::function<bool(const Value& row)> on_row = {};
  /// Which of the values wanted `on_row` is for. Empty for the first that a loop stacks.
  std::string streamed = {};
};

struct NamedValue {
  std::string name;
  Value value;
};
using Inputs = std::vector<NamedValue>;

/// A run's results, in the order asked for.
class Outputs : public std::vector<NamedValue> {
 public:
  const Value& operator[](size_t index) const { return at(index).value; }
  const Value& operator[](std::string_view name) const {
    for (const NamedValue& result : *this) {
      if (result.name == name) return result.value;
    }
    throw Error(TG_INVALID_ARGUMENT, "the run has no result named '" + std::string(name) + "'");
  }
};

/// What one node did in the last run. docs/node-states.md defines the fields.
struct NodeState {
  int64_t id = 0;
  std::string name;
  std::string op;
  std::string path;
  std::optional<int64_t> parent;
  bool active = true;
  bool executed = false;
  uint64_t executions = 0;
  std::optional<int64_t> branch;
  std::vector<uint64_t> branch_counts;
  std::optional<int64_t> trips;
  std::optional<int64_t> inner_ns;
  std::optional<int64_t> outer_ns;
  std::optional<int64_t> group;
};

/// Everything that a run changes. It serves one thread at a time; only `cancel` is for others.
class Session {
 public:
  explicit Session(Model model, const SessionOptions& options = {}) : model_(std::move(model)) {
    auto raw = TG_INIT(tg_session_options);
    raw.device = options.device.c_str();
    raw.cache_folder = options.cache_folder.c_str();
    raw.stream = options.stream;
    raw.memory_limit = options.memory_limit;
    raw.threads = options.threads;
    raw.precision = options.precision;
    raw.control = options.control;
    raw.no_optimize = !options.optimize;
    raw.profile = options.profile;
    check(tg_session_create(model_.handle(), &raw, handle_.out()));
    for (Port& port : model_.outputs()) output_names_.push_back(std::move(port.name));
  }
  explicit Session(const std::string& path, const SessionOptions& options = {})
      : Session(Model::load(path), options) {}
  Session(Session&&) = default;
  Session& operator=(Session&&) = default;
  ~Session() { handle_ = decltype(handle_)(); }  // First, since a started run may still use `started_`.

  /// Results stay valid after later runs and after the session.
  Outputs run(const Inputs& inputs = {}, const RunOptions& options = {}) {
    const Request request(inputs, options);
    return collect(options, [&](tg_value** results) {
      return tg_session_run(handle(), request.inputs.data(), inputs.size(), &request.options, results);
    });
  }
  /// Runs from bound and fed inputs into bound outputs. When warm, it allocates nothing.
  void run_bound(const RunOptions& options = {}) {
    const Request request({}, options);
    check(tg_session_run(handle(), nullptr, 0, &request.options, nullptr));
  }
  /// `run` in two halves. Between them the session accepts only `cancel`.
  void start(const Inputs& inputs = {}, const RunOptions& options = {}) {
    auto kept = std::make_unique<RunOptions>(options);
    const Request request(inputs, *kept);
    check(tg_session_start(handle(), request.inputs.data(), inputs.size(), &request.options));
    started_ = std::move(kept);
  }
  Outputs wait() {
    return collect(started_ ? *started_ : RunOptions{},
                   [&](tg_value** results) { return tg_session_wait(handle(), results); });
  }
  /// Compiles what `run` would need for inputs of these shapes, and runs nothing. `Value::zeros` will do for
  /// an input, unless its elements decide a size. One that declares all its sizes may be left out.
  void prepare(const Inputs& inputs = {}, const RunOptions& options = {}) {
    const Request request(inputs, options);
    check(tg_session_prepare(handle(), request.inputs.data(), inputs.size(), &request.options));
  }
  /// The run in progress throws an Error with status TG_CANCELLED.
  void cancel() { check(tg_session_cancel(handle())); }

  /// Later runs read or write `value`'s memory in place. `Value()` unbinds.
  void bind_input(const std::string& name, const Value& value) {
    check(tg_session_bind_input(handle(), name.c_str(), value.handle()));
  }
  void bind_output(const std::string& name, const Value& value) {
    check(tg_session_bind_output(handle(), name.c_str(), value.handle()));
  }
  /// Makes `output` the `input` of the next run, on the device. Runs then give it only if they name it.
  void feed_back(const std::string& output, const std::string& input, const Value& initial = {}) {
    check(tg_session_feed_back(handle(), output.c_str(), input.c_str(), initial.handle()));
  }
  void end_feedback(const std::string& input) {
    check(tg_session_feed_back(handle(), nullptr, input.c_str(), nullptr));
  }
  /// Puts every fed input back to its initial value.
  void reset() { check(tg_session_reset(handle())); }

  std::vector<NodeState> node_states() const {
    const auto known = [](int64_t value) { return value < 0 ? std::nullopt : std::optional(value); };
    std::vector<NodeState> states(model_.node_count());
    for (size_t id = 0; id < states.size(); ++id) {
      auto raw = TG_INIT(tg_node_state);
      check(tg_session_node_state(handle(), id, &raw));
      const std::vector<uint64_t> counts(raw.branch_counts, raw.branch_counts + raw.arm_count);
      states[id] = {raw.id,
                    raw.name,
                    raw.op,
                    raw.path,
                    known(raw.parent),
                    raw.active,
                    raw.executed,
                    raw.executions,
                    known(raw.branch),
                    counts,
                    known(raw.trips),
                    known(raw.inner_ns),
                    known(raw.outer_ns),
                    known(raw.group)};
    }
    return states;
  }

  /// An uninitialised tensor from the session's allocator, on its device.
  Value allocate(tg_type type, const Sizes& shape) {
    tg_value* value = nullptr;
    check(tg_session_allocate(handle(), type, shape.data(), shape.size(), &value));
    return Value(value);
  }
  void copy(const Value& from, const Value& to) {
    check(tg_session_copy(handle(), from.handle(), to.handle()));
  }
  /// `tensor` itself if it is on the host already.
  Value to_host(const Value& tensor) {
    if (tensor.on_host()) return tensor;
    Value result = Value::zeros(tensor.type(), tensor.shape());
    copy(tensor, result);
    return result;
  }
  void* stream() const {
    void* stream = nullptr;
    check(tg_session_stream(handle(), &stream));
    return stream;
  }
  /// Makes the CUDA stream `later`, or this thread if that is null, wait for what is queued on `earlier`.
  void order_streams(void* earlier, void* later) const {
    check(tg_session_order_streams(handle(), earlier, later));
  }
  tg_memory_statistics memory() const {
    auto statistics = TG_INIT(tg_memory_statistics);
    check(tg_session_memory(handle(), &statistics));
    return statistics;
  }
  /// The largest group first.
  std::vector<tg_memory_usage> memory_usage(tg_grouping grouping) const {
    using Groups = std::vector<tg_memory_usage>;
    Groups groups;
    const auto keep = [](void* list, const tg_memory_usage* usage) {
      static_cast<Groups*>(list)->push_back(*usage);
    };
    check(tg_session_memory_usage(handle(), grouping, keep, &groups));
    return groups;
  }
  /// Gives the arena and all cached buffers back to the system.
  void trim() { check(tg_session_trim(handle())); }

  const Model& model() const noexcept { return model_; }
  tg_session* handle() const noexcept { return handle_.get(); }

 private:
  /// A run's arguments in C's form. It points into them.
  struct Request {
    Request(const Inputs& values, const RunOptions& from) {
      inputs.reserve(values.size());
      for (const NamedValue& input : values) inputs.push_back({input.name.c_str(), input.value.handle()});
      for (const std::string& name : from.outputs) outputs.push_back(name.c_str());
      options.outputs = outputs.data();
      options.output_count = outputs.size();
      options.timeout_ns = from.timeout.count();
      options.keep_on_device = from.keep_on_device;
      if (from.profile) options.profiling = *from.profile ? TG_PROFILING_ON : TG_PROFILING_OFF;
      if (from.interrupted) {
        options.interrupted_context = const_cast<RunOptions*>(&from);
        options.interrupted = [](void* self) noexcept {
          return static_cast<RunOptions*>(self)->interrupted();
        };
      }
      if (from.on_row) {
        options.on_row_context = const_cast<RunOptions*>(&from);
        options.on_row = pass_row;
        options.streamed = from.streamed.c_str();
      }
    }

    static bool pass_row(void* self, tg_value* row) noexcept {
      tg_value* shared = nullptr;
      return tg_value_share(row, &shared) == TG_OK && static_cast<RunOptions*>(self)->on_row(Value(shared));
    }

    std::vector<tg_input> inputs;
    std::vector<const char*> outputs;
    tg_run_options options = TG_INIT(tg_run_options);
  };

  template <class Call>
  Outputs collect(const RunOptions& options, const Call& call) const {
    const std::vector<std::string>& names = options.outputs.empty() ? output_names_ : options.outputs;
    std::vector<tg_value*> handles(names.size());
    Outputs results;
    results.reserve(names.size());
    for (const std::string& name : names) results.push_back({name, {}});
    check(call(handles.data()));
    for (size_t i = 0; i < names.size(); ++i) results.at(i).value = Value(handles[i]);
    const auto fed = [](const NamedValue& result) { return !result.value; };
    results.erase(std::remove_if(results.begin(), results.end(), fed), results.end());
    return results;
  }

  detail::Owned<tg_session, tg_session_release> handle_;
  Model model_;
  std::vector<std::string> output_names_;
  std::unique_ptr<RunOptions> started_;
};

}  // namespace v1
}  // namespace tickgraph
