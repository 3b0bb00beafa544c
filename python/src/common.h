#pragma once

#include <string>
#include <string_view>

#include <nanobind/nanobind.h>

#include <tickgraph/runtime/api/tickgraph.hpp>

#include "gil.h"

/// The native half of the Python package.
namespace tickgraph::python {

namespace nb = nanobind;

/// Raises tickgraph.InvalidArgumentError.
[[noreturn]] void refuse(const std::string& message);
/// Takes over a new reference from the C API, or throws its error.
nb::object steal_checked(PyObject* object);

/// Bytes that are not UTF-8 survive the round trip through these, as lone surrogates.
nb::object to_str(std::string_view text);
/// Of a `str` or of `bytes`.
std::string to_text(nb::handle text);

nb::tuple to_tuple(const Sizes& sizes);
Sizes to_sizes(nb::handle integers);
/// Whether it is a list or a tuple.
bool is_list(nb::handle object);
/// A run's inputs, given as any mapping or as None.
nb::dict by_name(nb::handle inputs);
/// Drops a reference to a PyObject, on any thread.
void release_object(void* object);

}  // namespace tickgraph::python
