#include <list>

#include <tickgraph/base/log.h>
#include <tickgraph/base/stop.h>
#include <tickgraph/runtime/session/inputs.h>
#include <tickgraph/runtime/session/region_runner.h>
#include <tickgraph/runtime/session/step_info.h>

namespace tickgraph {
namespace {

/// How many choices of outputs a session keeps ready.
constexpr size_t kMaxRunners = 8;

bool overlap(const Tensor& input, const Buffer& output) {
  const Buffer& buffer = input.buffer();
  return buffer.on_host() == output.on_host() && buffer.data() < output.data() + output.size &&
         output.data() < buffer.data() + input.bytes();
}

bool any_overlap(std::span<const Value> inputs, std::span<const Value> outputs) {
  for (const Value& output : outputs) {
    if (!output.is_tensor()) continue;
    const auto overlaps = [&](const Tensor& input) { return overlap(input, output.tensor().buffer()); };
    for (const Value& input : inputs) {
      if (input.is_tensor() ? overlaps(input.tensor())
                            : input.is_sequence() && std::ranges::any_of(input.sequence().items(), overlaps))
        return true;
    }
  }
  return false;
}

EngineOptions for_stream(EngineOptions options, Stream stream) {
  options.backend.context = context_of(options.backend.device, stream);
  return options;
}

}  // namespace

/// A session's means of running one signature, with speculation or without.
struct Runners {
  std::shared_ptr<Signature> signature;
  std::optional<RegionRunner> exact;
  std::optional<RegionRunner> speculative;
};

class Session::State : public RunContext {
 public:
  using RunContext::RunContext;

  void start(std::span<const Value> inputs, std::span<Value> results, const RunOptions& run_options) {
    recorder.start_clock(run_options.timed, run_options.event_budget);
    stop.arm(run_options.timeout_ns, run_options.poll, run_options.poll_context);
    options = run_options;
    outputs = results;
    outputs_overlap_inputs = any_overlap(inputs, results);
    inputs_ = inputs;
    try {
      choose_signature();
      begin(options.observer == nullptr ? runners_.front().signature->speculative() : nullptr);
    } catch (...) {
      recorder.forget_run();
      if (runner_ != nullptr) runner().environment().clear();
      throw;
    }
    ending_on_failure([&] { retrying_without_speculation([&] { runner().start(); }); });
  }

  void finish() {
    ending_on_failure([&] {
      retrying_without_speculation([&] { runner().finish(); });
      deliver();
    });
    end_run();
  }

  /// Lets `poll_stop` end `body`. A stop at a node is reported where that node is known.
  template <class Body>
  void stoppably(const Body& body) {
    const StopScope scope(&stop);
    try {
      body();
    } catch (const Stopped&) {
      if (stop.timed_out()) fail(ErrorCode::Timeout, "the run timed out before its first node");
      fail(ErrorCode::Cancelled, "the run was cancelled before its first node");
    }
  }

  void trim() {
    for (Runners& each : runners_) {
      if (each.exact) each.exact->plans().clear();
      if (each.speculative) each.speculative->plans().clear();
    }
    arena = {};
    engine->backend().allocator().trim();
    engine->host_allocator().trim();
  }

 private:
  RegionRunner& runner() { return *runner_; }

  void choose_signature() {
    const std::span<const Value> inputs = inputs_;
    const std::vector<GraphInput>& declared = engine->graph().inputs;
    if (inputs.size() != declared.size())
      fail(ErrorCode::InvalidArgument, "expected ", declared.size(), " inputs, got ", inputs.size());
    overridden_.resize(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      overridden_[i] = declared[i].default_value.defined() && !inputs[i].is_none();

    const auto found = std::ranges::find_if(
        runners_, [&](const Runners& each) { return each.signature->serves(options.outputs, overridden_); });
    if (found != runners_.end()) {
      runners_.splice(runners_.begin(), runners_, found);
    } else {
      runner_ = nullptr;
      runners_.emplace_front(engine->signature(options.outputs, overridden_));
      if (runners_.size() > kMaxRunners) runners_.pop_back();
    }
    const size_t count = runners_.front().signature->liveness().outputs().size();
    if (outputs.size() != count ||
        (!options.keep_on_device.empty() && options.keep_on_device.size() != count)) {
      fail(ErrorCode::InvalidArgument, "expected room for ", count, " outputs, got ", outputs.size());
    }
  }

  void begin(Signature* speculative) {
    Runners& runners = runners_.front();
    std::optional<RegionRunner>& chosen = speculative != nullptr ? runners.speculative : runners.exact;
    if (!chosen) chosen.emplace(*this, speculative != nullptr ? *speculative : *runners.signature);
    runner_ = &*chosen;
    admit_inputs(runner().signature().liveness(), inputs_, runner().environment());
    recorder.begin_run(runner().signature().shared_liveness());
  }

  /// A speculative run that fails is repeated whole without speculation. Unless that fails too, it was wrong.
  template <class Body>
  void retrying_without_speculation(const Body& body) {
    try {
      return body();
    } catch (const Error& error) {
      const bool is_exact = &runner().signature() == runners_.front().signature.get();
      if (is_exact || (error.code() != ErrorCode::RunFailed && error.code() != ErrorCode::Unsupported)) throw;
    }
    runner().environment().clear();
    begin(nullptr);
    runner().start();
    runner().finish();
    runners_.front().signature->abandon_speculation();
    log(LogLevel::Info, "sizes in a loop change from trip to trip, so its trips now run one by one");
  }

  template <class Body>
  void ending_on_failure(const Body& body) {
    try {
      body();
    } catch (...) {
      end_run();
      throw;
    }
  }

  void end_run() {
    runner().environment().clear();
    recorder.end_run(engine->backend().allocator());
  }

  void copy(const Tensor& from, const Tensor& to) {
    if (from.on_host() && to.on_host()) return copy_elements(from, 0, to, 0, from.elements());
    queue.copy(from.buffer(), to.buffer(), from.bytes());
  }

  Tensor copy_of(const Tensor& tensor, bool on_device) {
    if (!tensor.defined())
      fail(ErrorCode::RunFailed, "a sequence in the outputs has an item that was never set");
    Tensor result = allocate(tensor.type(), tensor.shape(), on_device, {"output"});
    copy(tensor, result);
    return result;
  }

  Value unbound_result(const Value& value, bool is_fresh, bool on_device) {
    if (value.is_sequence()) {
      std::vector<Tensor> items;
      for (const Tensor& item : value.sequence().items()) items.push_back(copy_of(item, on_device));
      return Sequence(std::move(items));
    }
    const bool is_in_place = value.is_none() || (is_fresh && (on_device || value.tensor().on_host()));
    return is_in_place ? value : copy_of(value.tensor(), on_device);
  }

  void write_bound(size_t index, const Value& value) {
    const Tensor& target = outputs[index].tensor();
    if (!value.is_tensor() || value.tensor().type() != target.type() ||
        value.tensor().bytes() > target.buffer().size) {
      fail(ErrorCode::InvalidArgument, "output '", runner().signature().output_name(index), "' is ", value,
           ", which does not fit the bound ", target);
    }
    const Tensor& result = value.tensor();
    Tensor written(result.type(), result.shape(), target.buffer());
    if (result.data() != written.data()) copy(result, written);
    outputs[index] = std::move(written);
  }

  void deliver() {
    Environment& environment = runner().environment();
    const std::vector<ValueId>& values = runner().signature().liveness().outputs();
    // A result may still be a view of an input that a bound output is about to overwrite.
    for (size_t i = 0; i < values.size() && outputs_overlap_inputs; ++i) {
      const bool is_fresh = environment.provenance(values[i]).fresh;
      const Value value = environment.share(values[i]);
      if (!value.is_tensor()) environment.set(values[i], unbound_result(value, false, keeps_on_device(i)));
      if (value.is_tensor())
        environment.set(values[i], unbound_result(value, is_fresh, !value.tensor().on_host()),
                        {.fresh = true});
    }
    for (size_t i = 0; i < values.size(); ++i) {
      const bool is_fresh = environment.provenance(values[i]).fresh;
      const Value value = environment.share(values[i]);
      if (outputs[i].is_tensor()) {
        write_bound(i, value);
      } else {
        outputs[i] = unbound_result(value, is_fresh, keeps_on_device(i));
      }
    }
  }

  /// The one used last comes first.
  std::list<Runners> runners_;
  RegionRunner* runner_ = nullptr;
  std::span<const Value> inputs_;
  std::vector<bool> overridden_;
};

Session::Session(Model& model, const EngineOptions& options, Stream stream)
    : state_(std::make_unique<State>(model.engine(for_stream(options, stream)), stream)) {}

Session::~Session() = default;

void Session::run(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options) {
  start(inputs, outputs, options);
  finish();
}

void Session::start(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options) {
  state_->stoppably([&] { state_->start(inputs, outputs, options); });
}

void Session::finish() {
  state_->stoppably([&] { state_->finish(); });
}

void Session::cancel() { state_->stop.cancel(); }

const Graph& Session::graph() const { return state_->engine->graph(); }

const RunTrace& Session::trace() const { return state_->recorder.trace(); }

std::vector<PlanReport> Session::plans() {
  std::vector<PlanReport> reports;
  for (const auto& bound : state_->recorder.plans())
    reports.push_back({bound->plan, std::make_shared<const StepInfos>(describe_steps(*bound))});
  return reports;
}

Backend& Session::backend() { return state_->engine->backend(); }

Queue& Session::queue() { return *state_->device_queue; }

Tensor Session::to_host(const Tensor& tensor) { return tickgraph::to_host(tensor, queue()).tensor(); }

void Session::trim() { state_->trim(); }

}  // namespace tickgraph
