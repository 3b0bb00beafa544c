#include "arrays.h"
#include "builder.h"
#include "custom_op.h"
#include "dlpack.h"
#include "reports.h"
#include "session.h"

namespace tickgraph::python {
namespace {

void translate(const std::exception_ptr& thrown, void* classes) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object kind = nb::handle(static_cast<PyObject*>(classes))[nb::int_(error.status())];
    const std::string_view what = error.what();
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(what.data(), what.size(), "backslashreplace"));
    PyErr_SetObject(kind.ptr(), message.ptr());
  }
}

nb::list to_tuples(const std::vector<Port>& ports) {
  nb::list tuples;
  for (const Port& port : ports) {
    nb::list sizes;
    for (size_t axis = 0; port.shape && axis < port.shape->size(); ++axis) {
      const int64_t size = (*port.shape)[axis];
      sizes.append(size >= 0                   ? nb::int_(size)
                   : port.labels[axis].empty() ? nb::none()
                                               : to_str(port.labels[axis]));
    }
    tuples.append(nb::make_tuple(to_str(port.name), dtype_of(port.type),
                                 port.shape ? nb::tuple(sizes) : nb::none(), port.has_default, port.sequence,
                                 port.optional));
  }
  return tuples;
}

nb::tuple metadata_fields(const Model& model) {
  const Metadata known = model.metadata();
  nb::dict properties;
  for (const auto& [key, value] : known.properties) properties[to_str(key)] = to_str(value);
  return nb::make_tuple(to_str(known.name), to_str(known.producer), to_str(known.producer_version),
                        to_str(known.domain), to_str(known.description), to_str(known.graph_description),
                        known.version ? nb::int_(*known.version) : nb::none(), properties);
}

/// `source` holds the model itself, or its path.
void load(Model* self, const nb::bytes& source, bool is_path, bool verify_checksums, bool copy_weights,
          const nb::tuple& custom_ops) {
  const std::string_view bytes(source.c_str(), source.size());
  LoadOptions options{.verify_checksums = verify_checksums, .copy_weights = copy_weights};
  for (const nb::handle op : custom_ops) options.custom_ops.push_back(to_custom_op(op));
  new (self) Model(without_gil([&] {
    return is_path ? Model::load(std::string(bytes), options)
                   : Model::from_bytes(bytes.data(), bytes.size(), options);
  }));
}

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def("__init__", load)
      .def("__init__", [](Model* self, const Builder& builder) { new (self) Model(builder.finish()); })
      .def("_save",
           [](const Model& self, nb::handle path) {
             const std::string text = to_text(path);
             without_gil([&] { self.save(text); });
           })
      .def("_inputs", [](const Model& self) { return to_tuples(self.inputs()); })
      .def("_outputs", [](const Model& self) { return to_tuples(self.outputs()); })
      .def("_map_keys",
           [](const Model& self, size_t output) {
             Value keys = self.map_keys(output);
             return keys ? to_array(std::move(keys)) : nb::none();
           })
      .def("_metadata", metadata_fields);
}

nb::list list_devices() {
  nb::list tuples;
  for (const DeviceInfo& device : without_gil(devices))
    tuples.append(nb::make_tuple(to_str(device.name), to_str(device.description), device.memory_bytes,
                                 device.available));
  return tuples;
}

void log_to_python(void* callback, tg_log_level level, const char* message) noexcept {
  const GilHeld gil;
  const nb::error_scope pending;
  try {
    nb::handle(static_cast<PyObject*>(callback))(level, to_str(message));
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("tickgraph's log callback");
  }
}

/// The caller keeps `callback` alive for as long as it is set.
void set_python_log_callback(tg_log_level threshold, nb::handle callback) {
  const tg_log_callback forward = callback.is_none() ? nullptr : log_to_python;
  check(without_gil([&] { return tg_set_log_callback(threshold, forward, callback.ptr()); }));
}

}  // namespace
}  // namespace tickgraph::python

NB_MODULE(_tickgraph, module) {
  using namespace tickgraph::python;
  // A host may keep sessions until it exits, and is not to be told off for that.
  nb::set_leak_warnings(false);
  import_numpy();
  nb::object classes = nb::module_::import_("tickgraph.errors").attr("BY_STATUS");
  nb::register_exception_translator(translate, classes.release().ptr());

  module.attr("version") = tg_version();
  module.def("devices", list_devices);
  module.def("core_count", tickgraph::core_count);
  module.def("set_log_callback", set_python_log_callback, nb::arg("threshold"), nb::arg("callback").none());
  bind_builder(module);
  bind_model(module);
  bind_device_tensor(module);
  bind_session(module);
  bind_reports(module);
}
