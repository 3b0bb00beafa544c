#include <utility>

#include <tickgraph/runtime/api/internal/bindings.h>

namespace tickgraph::api {
namespace {

bool overlap(const Value& first, const Value& second) {
  if (!first.is_tensor() || !second.is_tensor()) return false;
  const Buffer& a = first.tensor().buffer();
  const Buffer& b = second.tensor().buffer();
  return a.on_host() == b.on_host() &&
         std::max(a.data(), b.data()) < std::min(a.data() + a.size, b.data() + b.size);
}

template <class Ports>
std::string names_of(const Ports& ports) {
  constexpr size_t kMost = 20;
  std::vector<std::string_view> names;
  for (size_t i = 0; i < std::min(ports.size(), kMost); ++i) names.emplace_back(ports[i].name);
  if (ports.size() > kMost) names.emplace_back("...");
  return text(names);
}

void check_value_name(const Graph& graph, const std::string& name) {
  const auto is_named = [&](const auto& entry) { return entry.name == name; };
  if (name.empty() ||
      (std::ranges::none_of(graph.outputs, is_named) && std::ranges::none_of(graph.values, is_named)))
    fail(ErrorCode::InvalidArgument, "the model has no value named '", name, "': its outputs are ",
         names_of(graph.outputs));
}

}  // namespace

Bindings::Bindings(Session& session, const Device& device)
    : session_(session), graph_(session.graph()), device_(device), inputs_(graph_.inputs.size()) {
  for (size_t i = 0; i < inputs_.size(); ++i) input_indices_.emplace(graph_.inputs[i].name, i);
}

void Bindings::bind_input(std::string_view name, tg_value* value) {
  const size_t index = input_index(name);
  if (std::ranges::count(feedback_, index, &Feedback::input) != 0)
    fail(ErrorCode::InvalidArgument, "input '", name, "' is fed by an output, so it cannot be bound");
  inputs_[index] = value != nullptr ? take(value) : Value();
}

void Bindings::bind_output(const std::string& name, tg_value* value) {
  check_value_name(graph_, name);
  if (is_fed(name))
    fail(ErrorCode::InvalidArgument, "output '", name, "' feeds an input, so it cannot be bound");
  if (value != nullptr) {
    bound_outputs_.insert_or_assign(name, expect_tensor(take(value)));
  } else {
    bound_outputs_.erase(name);
  }
  outputs_.clear();
  stale_ = true;
}

void Bindings::feed_back(const char* output, std::string_view input, tg_value* initial) {
  const size_t index = input_index(input);
  Value first;
  if (output != nullptr) {
    check_value_name(graph_, output);
    if (bound_outputs_.contains(output))
      fail(ErrorCode::InvalidArgument, "output '", output, "' is bound, so it cannot feed an input");
    if (initial != nullptr) first = copied(take(initial), true);
  }
  stale_ = true;
  if (std::erase_if(feedback_, [&](const Feedback& feedback) { return feedback.input == index; }) != 0)
    inputs_[index] = {};
  if (output == nullptr) return;
  feedback_.push_back({output, index, first});
  inputs_[index] = std::move(first);
}

void Bindings::reset() {
  for (Feedback& feedback : feedback_) {
    inputs_[feedback.input] = feedback.initial;
    feedback.room = {};
  }
}

void Bindings::begin(std::span<const tg_input> given, const tg_run_options& asked, RunOptions& options) {
  for (const tg_input& input : given) {
    const size_t index = input_index(required(input.name, "an input's name"));
    Value value =
        with_context([&] { return text("input '", input.name, "'"); }, [&] { return take(input.value); });
    displaced_.emplace_back(index, std::move(inputs_[index]));
    inputs_[index] = std::move(value);
  }
  if (!is_selected(asked)) select(asked);
  if (by_name_ || names_.size() != wanted_) options.outputs = names_;
  if (keep_on_device_ || !feedback_.empty()) options.keep_on_device = {stays_on_device_.get(), names_.size()};
  fed_.clear();
  for (const Feedback& feedback : feedback_) {
    const bool is_displaced =
        std::ranges::count(displaced_, feedback.input, &std::pair<size_t, Value>::first) != 0;
    const bool is_private = !(by_name_ && feedback.position < wanted_) &&
                            std::ranges::count(feedback_, feedback.position, &Feedback::position) == 1;
    fed_.push_back({feedback.input, is_private ? std::optional(feedback.position) : std::nullopt,
                    is_displaced ? Room{} : feedback.room});
  }
  options.fed = fed_;
}

void Bindings::succeed(tg_value** results) {
  size_t made = 0;
  try {
    for (; results != nullptr && made < wanted_; ++made) results[made] = result(made);
  } catch (...) {
    for (tg_value*& handle : std::span(results, made)) {
      if (handle != nullptr) release<ValueObject>(std::exchange(handle, nullptr));
    }
    abandon();
    throw;
  }
  end_run();
  for (size_t i = 0; i < feedback_.size(); ++i) {
    inputs_[feedback_[i].input] = outputs_[feedback_[i].position];
    feedback_[i].room = fed_[i].next_room;
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (roles_[i] != Role::Bound) outputs_[i] = {};
  }
}

void Bindings::abandon() noexcept {
  end_run();
  outputs_.clear();
  stale_ = true;
}

Value Bindings::take(tg_value* handle) const {
  const auto object = pin<ValueObject>(handle);
  if (object->device != device_ && is_on_device(object->value))
    fail(ErrorCode::InvalidArgument, "the value is on ", object->device, ", but the session is on ", device_);
  return detached(object->value);
}

size_t Bindings::input_index(std::string_view name) const {
  const auto found = input_indices_.find(name);
  if (found == input_indices_.end())
    fail(ErrorCode::InvalidArgument, "the model has no input '", name, "': its inputs are ",
         names_of(graph_.inputs));
  return found->second;
}

bool Bindings::is_fed(std::string_view output) const {
  return std::ranges::count(feedback_, output, &Feedback::output) != 0;
}

bool Bindings::is_selected(const tg_run_options& asked) const {
  if (stale_ || asked.keep_on_device != keep_on_device_) return false;
  if (!by_name_) return asked.output_count == 0;
  return std::ranges::equal(array(asked.outputs, asked.output_count, "outputs"),
                            std::span(names_).first(wanted_),
                            [](const char* name, const std::string& known) { return name && known == name; });
}

void Bindings::select(const tg_run_options& asked) {
  by_name_ = asked.output_count != 0;
  keep_on_device_ = asked.keep_on_device;
  names_.clear();
  for (const char* name : array(asked.outputs, asked.output_count, "outputs"))
    names_.emplace_back(required(name, "an output's name"));
  if (!by_name_) {
    for (const GraphOutput& output : graph_.outputs) names_.push_back(output.name);
  }
  wanted_ = names_.size();
  for (Feedback& feedback : feedback_) {
    feedback.position = std::ranges::find(names_, feedback.output) - names_.begin();
    if (feedback.position == names_.size()) names_.push_back(feedback.output);
  }

  roles_.assign(names_.size(), Role::Free);
  outputs_.assign(names_.size(), {});
  stays_on_device_ = std::make_unique<bool[]>(names_.size());
  for (size_t i = 0; i < names_.size(); ++i) {
    if (const auto bound = bound_outputs_.find(names_[i]); bound != bound_outputs_.end()) {
      roles_[i] = Role::Bound;
      outputs_[i] = bound->second;
    } else if (is_fed(names_[i])) {
      roles_[i] = Role::Fed;
    }
    stays_on_device_[i] = keep_on_device_ || roles_[i] == Role::Fed;
  }
  check_overlaps();
  stale_ = false;
}

void Bindings::check_overlaps() const {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (roles_[i] != Role::Bound) continue;
    for (size_t other = 0; other < i; ++other) {
      if (overlap(outputs_[i], outputs_[other]))
        fail(ErrorCode::InvalidArgument, "the buffers of outputs '", names_[other], "' and '", names_[i],
             "' overlap");
    }
  }
}

tg_value* Bindings::result(size_t position) {
  Value& value = outputs_[position];
  if (roles_[position] == Role::Free) return create<ValueObject>(std::move(value), device_);
  if (roles_[position] == Role::Bound) return create<ValueObject>(value, device_);
  return by_name_ ? create<ValueObject>(copied(value, keep_on_device_), device_) : nullptr;
}

void Bindings::end_run() noexcept {
  for (; !displaced_.empty(); displaced_.pop_back())
    inputs_[displaced_.back().first] = std::move(displaced_.back().second);
}

Value Bindings::copied(const Value& value, bool to_device) {
  if (!value.is_sequence()) return value.is_tensor() ? Value(copied(value.tensor(), to_device)) : Value();
  std::vector<Tensor> items;
  for (const Tensor& item : value.sequence().items())
    items.push_back(item.defined() ? copied(item, to_device) : item);
  return Sequence(std::move(items));
}

Tensor Bindings::copied(const Tensor& tensor, bool to_device) {
  if (tensor.type() == DataType::String) return tensor.cloned();
  Queue& queue = session_.queue();
  Tensor copy = to_device ? session_.backend().allocator().tensor(tensor.type(), tensor.shape(),
                                                                  queue.stream(), {"feedback"})
                          : Tensor::allocate(tensor.type(), tensor.shape());
  if (tensor.bytes() != 0) queue.copy(tensor.buffer(), copy.buffer(), tensor.bytes());
  return copy;
}

}  // namespace tickgraph::api
