#include "common.h"

namespace tickgraph::python {

void refuse(const std::string& message) { throw Error(TG_INVALID_ARGUMENT, message); }

nb::object steal_checked(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

nb::object to_str(std::string_view text) {
  return steal_checked(PyUnicode_DecodeUTF8(text.data(), text.size(), "surrogateescape"));
}

std::string to_text(nb::handle text) {
  const nb::object bytes =
      PyUnicode_Check(text.ptr())
          ? steal_checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"))
          : nb::borrow(text);
  if (!PyBytes_Check(bytes.ptr())) refuse("expected a string, got " + to_text(nb::inst_name(text)));
  return {PyBytes_AsString(bytes.ptr()), static_cast<size_t>(PyBytes_Size(bytes.ptr()))};
}

nb::tuple to_tuple(const Sizes& sizes) {
  nb::list items;
  for (const int64_t size : sizes) items.append(size);
  return nb::tuple(items);
}

Sizes to_sizes(nb::handle integers) {
  Sizes sizes;
  for (const nb::handle size : integers) {
    if (!nb::try_cast(size, sizes.emplace_back())) refuse(to_text(nb::repr(integers)) + " is not a shape");
  }
  return sizes;
}

bool is_list(nb::handle object) { return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()); }

nb::dict by_name(nb::handle inputs) {
  if (PyDict_Check(inputs.ptr())) return nb::borrow<nb::dict>(inputs);
  if (inputs.is_none()) return {};
  if (!nb::hasattr(inputs, "keys"))
    refuse("inputs must be a dict from names to arrays, not " + to_text(nb::inst_name(inputs)));
  return nb::borrow<nb::dict>(nb::handle(&PyDict_Type)(inputs));
}

void release_object(void* object) {
  if (!nb::is_alive()) return;
  const GilHeld gil;
  Py_DECREF(static_cast<PyObject*>(object));
}

}  // namespace tickgraph::python
