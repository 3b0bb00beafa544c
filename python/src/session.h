#pragma once

#include <optional>

#include "dlpack.h"

namespace tickgraph::python {

/// The base class of tickgraph.Session. Python's arguments are all taken as handles and checked here, so that
/// every error is a tickgraph.Error.
class PySession {
 public:
  PySession(const Model& model, const SessionOptions& options);
  PySession(const PySession&) = delete;
  PySession& operator=(const PySession&) = delete;
  ~PySession();

  Session& session() { return *session_; }
  const Placement& placement() const { return placement_; }

  /// What may differ from run to run, as Python gave it.
  struct Arguments {
    nb::handle inputs;
    nb::handle outputs;
    nb::handle timeout;
    nb::handle keep_on_device;
    nb::handle profile;
    /// These two may be null.
    nb::handle on_row = {};
    nb::handle streamed = {};
  };
  nb::dict run(const Arguments& arguments);
  void start(const Arguments& arguments);
  nb::dict wait();
  void prepare(const Arguments& arguments);

  void bind_input(nb::handle name, nb::handle object);
  void bind_output(nb::handle name, nb::handle object);
  void feed_back(nb::handle output, nb::handle input, nb::handle initial);
  nb::object allocate(nb::handle dtype, nb::handle shape);
  /// The caller's CUDA memory, on which the default stream may have work.
  nb::object wrap(uintptr_t address, nb::handle dtype, nb::handle shape);
  void copy(nb::handle source, nb::handle target);

  /// Converts what Python gave for the input of that name.
  Value to_input(const Port& port, nb::handle object, Access access = Access::Read) const;
  const Port& input_port(nb::handle name) const;

 private:
  class Request;

  Value to_value(const Port& port, nb::handle object, Access access) const;
  /// Memory to be written in place.
  Value to_target(const std::string& name, nb::handle object) const;
  nb::object to_python(Value value);
  /// Whether it is a DeviceTensor that this session made.
  bool is_own(nb::handle object) const;
  /// Notes the CUDA tensors among what was just bound to that input or output.
  void note_binding(const std::string& name, bool is_output, nb::handle object, const Value& value);
  /// Makes the next run wait for what has been queued on those since.
  void order_after_bindings() const;
  /// Waits for a copy on the device that uses another library's tensor, which that library cannot know of.
  void finish_copy_with(nb::handle object, const Value& value);
  template <class Call>
  nb::dict collect(const nb::list& names, const Call& call);

  std::optional<Session> session_;
  Placement placement_;
  bool on_cpu_ = true;
  std::vector<Port> inputs_;
  /// From name to index in `inputs_`.
  nb::dict input_indices_;
  nb::list output_names_;
  std::optional<nb::list> started_names_;
  /// Lists of tensors, by name and whether that is an output's.
  nb::dict bound_cuda_tensors_;
  /// Makes arrays of Python's own numbers, strings and lists.
  nb::object as_array_;
};

void bind_session(nb::module_& module);

}  // namespace tickgraph::python
