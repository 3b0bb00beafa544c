#pragma once

#include <map>
#include <unordered_map>

#include <tickgraph/runtime/api/internal/objects.h>
#include <tickgraph/runtime/session/session.h>

namespace tickgraph::api {

/// The values that a session's runs read and write: bound ones, fed ones and each run's own. They are kept in
/// the form that Session::run takes, so that a run like the last has nothing to look up or allocate.
class Bindings {
 public:
  Bindings(Session& session, const Device& device);

  /// As the C functions of these names.
  void bind_input(std::string_view name, tg_value* value);
  void bind_output(const std::string& name, tg_value* value);
  void feed_back(const char* output, std::string_view input, tg_value* initial);
  void reset();

  /// Readies `inputs`, `outputs` and those fields of `options` for a run. Then, whether or not this
  /// throws, `succeed` or `abandon` must follow.
  void begin(std::span<const tg_input> given, const tg_run_options& asked, RunOptions& options);
  std::span<const Value> inputs() const { return inputs_; }
  std::span<Value> outputs() { return outputs_; }
  /// Hands out the results, if `results` is not null, and feeds outputs back.
  void succeed(tg_value** results);
  void abandon() noexcept;

  /// A handle's value, after checking that the session can reach its memory.
  Value take(tg_value* handle) const;

 private:
  struct Feedback {
    std::string output;
    size_t input = 0;
    Value initial;
    /// In `outputs_`.
    size_t position = 0;
    /// Of the value that the input now has.
    Room room;
  };
  enum class Role : uint8_t { Free, Bound, Fed };

  size_t input_index(std::string_view name) const;
  bool is_fed(std::string_view output) const;
  bool is_selected(const tg_run_options& asked) const;
  void select(const tg_run_options& asked);
  void check_overlaps() const;
  tg_value* result(size_t position);
  void end_run() noexcept;
  Value copied(const Value& value, bool to_device);
  Tensor copied(const Tensor& tensor, bool to_device);

  Session& session_;
  const Graph& graph_;
  const Device device_;
  std::unordered_map<std::string_view, size_t> input_indices_;
  std::map<std::string, Tensor> bound_outputs_;
  std::vector<Feedback> feedback_;
  /// One for each, in the present run.
  std::vector<FedInput> fed_;

  std::vector<Value> inputs_;
  /// What the present run's own inputs stand in for.
  std::vector<std::pair<size_t, Value>> displaced_;

  /// The values wanted, then the fed outputs that are not among them. All follows from the last options.
  std::vector<std::string> names_;
  std::vector<Role> roles_;
  std::vector<Value> outputs_;
  std::unique_ptr<bool[]> stays_on_device_;
  size_t wanted_ = 0;
  bool by_name_ = false;
  bool keep_on_device_ = false;
  bool stale_ = true;
};

}  // namespace tickgraph::api
