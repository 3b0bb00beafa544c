#pragma once

#include <span>
#include <vector>

#include <tickgraph/memory/tensor.h>

/// Access to host tensors of any numeric type, so that plain code needs no template per type.
///
/// Conversions, here and in every kernel: to a float rounds to nearest even; a float to an integer
/// truncates and saturates, with NaN as 0; an integer to an integer wraps; to Bool tests for non-zero.
/// A UInt64 travels through int64_t by its bits. Float8E8M0, a scale, rounds up as ONNX's does by default.
namespace tickgraph {

double read_real(const Tensor& tensor, int64_t index);
int64_t read_integer(const Tensor& tensor, int64_t index);
void write_real(const Tensor& tensor, int64_t index, double value);
void write_integer(const Tensor& tensor, int64_t index, int64_t value);

/// The elements from `first` on, as many as `values` holds.
void read_reals(const Tensor& tensor, int64_t first, std::span<double> values);
void read_integers(const Tensor& tensor, int64_t first, std::span<int64_t> values);
void write_reals(const Tensor& tensor, int64_t first, std::span<const double> values);
void write_integers(const Tensor& tensor, int64_t first, std::span<const int64_t> values);

std::vector<double> to_reals(const Tensor& tensor);
std::vector<int64_t> to_integers(const Tensor& tensor);
/// `values` has one entry per element.
void write_reals(const Tensor& tensor, std::span<const double> values);
void write_integers(const Tensor& tensor, std::span<const int64_t> values);

/// Converts each element of `from`, strings too, into `to`, which holds as many. With `saturate`, a value
/// too large for an 8-bit float becomes its largest finite one.
void convert_into(const Tensor& from, const Tensor& to, bool saturate = true);
/// `from` itself if it has that type already.
Tensor converted(const Tensor& from, DataType type);

}  // namespace tickgraph
