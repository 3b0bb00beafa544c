#pragma once

#include "common.h"

/// NumPy arrays to and from values. Only arrays.cpp includes NumPy's headers.
namespace tickgraph::python {

void import_numpy();

/// None for TG_UNDEFINED.
nb::object dtype_of(tg_type type);
/// Of anything that `numpy.dtype` takes.
tg_type to_type(nb::handle dtype);
bool is_array(nb::handle object);
bool is_writable_array(nb::handle object);

/// Lends memory that `owner` keeps alive, for as long as tickgraph refers to it.
Value lend(const tg_tensor& tensor, nb::handle owner);
/// Shares the elements if the array is dense and aligned. Otherwise it copies them or, if `must_share`,
/// throws.
Value from_array(nb::handle array, bool must_share);
/// An array of the elements of a host tensor, which it shares unless they are strings.
nb::object to_array(Value tensor);
/// A view of host memory that `owner` keeps alive. Strides are in bytes, and null if it is dense.
nb::object array_view(const tg_tensor& tensor, const int64_t* strides, nb::object owner);

}  // namespace tickgraph::python
