#include "arrays.h"

#include <array>
#include <deque>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

namespace tickgraph::python {
namespace {

static_assert(std::is_same_v<npy_intp, int64_t>);

constexpr tg_type kTypeCount = TG_INT2 + 1;

PyArrayObject* raw(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

/// Looked up once and kept for good. Only the types that NumPy lacks import ml_dtypes.
PyArray_Descr* descriptor_of(tg_type type) {
  static std::array<PyObject*, kTypeCount> known{};
  PyObject*& descriptor = known.at(type);
  if (descriptor == nullptr) {
    const char* name = type == TG_STRING ? "object_" : type == TG_BOOL ? "bool_" : tg_type_name(type);
    const nb::module_ numpy = nb::module_::import_("numpy");
    const nb::module_ home = type < TG_BFLOAT16 ? numpy : nb::module_::import_("ml_dtypes");
    descriptor = numpy.attr("dtype")(home.attr(name)).release().ptr();
  }
  return reinterpret_cast<PyArray_Descr*>(descriptor);
}

tg_type type_by_name(nb::handle array) {
  const std::string name = to_text(array.attr("dtype").attr("name"));
  for (tg_type type = TG_FLOAT32; type < kTypeCount; ++type) {
    if (name == tg_type_name(type)) return type;
  }
  refuse("the element type " + name + " is not supported");
}

tg_type type_of_array(nb::handle array) {
  // clang-format off
  switch (PyArray_TYPE(raw(array))) {
    case NPY_FLOAT32: return TG_FLOAT32;
    case NPY_FLOAT64: return TG_FLOAT64;
    case NPY_FLOAT16: return TG_FLOAT16;
    case NPY_INT64: return TG_INT64;
    case NPY_INT32: return TG_INT32;
    case NPY_INT16: return TG_INT16;
    case NPY_INT8: return TG_INT8;
    case NPY_UINT8: return TG_UINT8;
    case NPY_BOOL: return TG_BOOL;
    case NPY_OBJECT: case NPY_STRING: case NPY_UNICODE: case NPY_VSTRING: return TG_STRING;
    default: return type_by_name(array);
  }
  // clang-format on
}

Value copy_strings(nb::handle array) {
  const nb::list elements(array.attr("ravel")().attr("tolist")());
  std::vector<tg_string> strings;
  strings.reserve(elements.size());
  std::deque<std::string> encoded;
  for (const nb::handle element : elements) {
    // ASCII is UTF-8 already, so it is read where it lies.
    if (PyUnicode_Check(element.ptr()) && PyUnicode_IS_COMPACT_ASCII(element.ptr())) {
      strings.push_back({static_cast<const char*>(PyUnicode_DATA(element.ptr())),
                         static_cast<size_t>(PyUnicode_GET_LENGTH(element.ptr()))});
    } else {
      const std::string& text = encoded.emplace_back(to_text(element));
      strings.push_back({text.data(), text.size()});
    }
  }
  tg_value* value = nullptr;
  check(tg_value_create_strings(PyArray_DIMS(raw(array)), PyArray_NDIM(raw(array)), strings.data(),
                                strings.size(), &value));
  return Value(value);
}

nb::object new_array(const tg_tensor& tensor, const int64_t* strides, void* data) {
  PyArray_Descr* descriptor = descriptor_of(tensor.type);
  Py_INCREF(reinterpret_cast<PyObject*>(descriptor));
  return steal_checked(PyArray_NewFromDescr(&PyArray_Type, descriptor, tensor.rank, tensor.shape, strides,
                                            data, data != nullptr ? NPY_ARRAY_WRITEABLE : 0, nullptr));
}

nb::object string_array(const Value& value, const tg_tensor& tensor) {
  nb::object array = new_array(tensor, nullptr, nullptr);
  auto* elements = static_cast<PyObject**>(PyArray_DATA(raw(array)));
  // Labels and tokens repeat, and sharing a recent object is quicker than making another.
  std::array<std::pair<std::string_view, PyObject*>, 256> recent{};
  std::vector<tg_string> strings(element_count(tensor));
  check(tg_value_strings(value.handle(), strings.data(), strings.size()));
  for (size_t i = 0; i < strings.size(); ++i) {
    const std::string_view text(strings[i].data, strings[i].length);
    size_t hash = text.size();
    for (const char letter : text.substr(text.size() - std::min<size_t>(text.size(), 4)))
      hash = hash * 31 + static_cast<uint8_t>(letter);
    auto& [last_text, object] = recent[hash % recent.size()];
    object = (object != nullptr && last_text == text ? nb::borrow(object) : to_str(text)).release().ptr();
    last_text = text;
    Py_XDECREF(std::exchange(elements[i], object));
  }
  return array;
}

void release_value(PyObject* capsule) {
  tg_value_release(static_cast<tg_value*>(PyCapsule_GetPointer(capsule, nullptr)));
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

nb::object dtype_of(tg_type type) {
  return type == TG_UNDEFINED ? nb::none() : nb::borrow(reinterpret_cast<PyObject*>(descriptor_of(type)));
}

tg_type to_type(nb::handle dtype) {
  return type_of_array(nb::module_::import_("numpy").attr("empty")(0, dtype));
}

bool is_array(nb::handle object) { return PyArray_Check(object.ptr()); }

bool is_writable_array(nb::handle object) { return is_array(object) && PyArray_ISWRITEABLE(raw(object)); }

Value lend(const tg_tensor& tensor, nb::handle owner) {
  tg_value* value = nullptr;
  check(tg_value_wrap(&tensor, release_object, owner.ptr(), &value));
  owner.inc_ref();
  return Value(value);
}

Value from_array(nb::handle array, bool must_share) {
  const tg_type type = type_of_array(array);
  const bool shareable = type != TG_STRING && PyArray_ISCARRAY_RO(raw(array));
  if (must_share && !shareable) refuse("a bound array must be numeric, C-contiguous and aligned");
  if (type == TG_STRING) return copy_strings(array);
  if (!shareable) return from_array(array.attr("astype")(dtype_of(type), "C"), true);

  const int rank = PyArray_NDIM(raw(array));
  if (rank > TG_MAX_RANK) refuse(std::to_string(rank) + " axes are too many");
  tg_tensor tensor{.data = PyArray_DATA(raw(array)), .type = type, .rank = rank};
  std::copy_n(PyArray_DIMS(raw(array)), rank, tensor.shape);
  return lend(tensor, array);
}

nb::object to_array(Value tensor) {
  const tg_tensor description = tensor.tensor();
  if (description.type == TG_STRING) return string_array(tensor, description);
  nb::object owner = steal_checked(PyCapsule_New(tensor.handle(), nullptr, release_value));
  static_cast<void>(tensor.release());
  return array_view(description, nullptr, std::move(owner));
}

nb::object array_view(const tg_tensor& tensor, const int64_t* strides, nb::object owner) {
  nb::object array = new_array(tensor, strides, tensor.data);
  if (tensor.data != nullptr && PyArray_SetBaseObject(raw(array), owner.release().ptr()) < 0)
    throw nb::python_error();
  return array;
}

}  // namespace tickgraph::python
