#pragma once

#include <algorithm>
#include <cstring>
#include <span>

#include <tickgraph/base/error.h>
#include <tickgraph/base/fork.h>
#include <tickgraph/runtime/api/tickgraph.h>

/// What every function of the C interface does with its arguments and its errors.
namespace tickgraph::api {

/// Keeps the message of the exception being handled for tg_last_error, and gives its status.
tg_status report_current_exception() noexcept;

/// Runs the body of a C function.
template <class Body>
tg_status guarded(const Body& body) noexcept {
  try {
    expect_clean_fork();
    body();
    return TG_OK;
  } catch (...) {
    return report_current_exception();
  }
}

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(ErrorCode::InvalidArgument, "the argument '", name, "' is null");
  return pointer;
}

/// Where a new handle goes. It is null until then, so that a failure leaves nothing to release.
template <class T>
T*& cleared(T** pointer, const char* name) {
  return *required(pointer, name) = nullptr;
}

/// An empty array may be null.
template <class T>
std::span<T> array(T* first, size_t count, const char* name) {
  return {count == 0 ? first : required(first, name), count};
}

inline const char* or_empty(const char* string) { return string != nullptr ? string : ""; }

void check_index(size_t index, size_t count, const char* name);

/// Gives an enum's value, after checking that it lies from 0 to `last`.
template <class Enum>
Enum to_enum(int32_t value, Enum last, const char* name) {
  if (value < 0 || value > static_cast<int32_t>(last))
    fail(ErrorCode::InvalidArgument, name, " is ", value, ", expected 0 to ", static_cast<int32_t>(last));
  return static_cast<Enum>(value);
}

/// The `size` of a struct that carries one. Throws if nobody set it.
size_t stated_size(const void* from);
/// Throws if a caller with a newer header set a field that lies past the `known` bytes.
void check_unknown_fields(const void* from, size_t known);

/// A caller's struct, from any version of the header. Null, and fields that it lacks, give zeros.
template <class T>
T read_struct(const T* from) {
  T result{};
  if (from == nullptr) return result;
  const size_t size = stated_size(from);
  if (size > sizeof(T)) check_unknown_fields(from, sizeof(T));
  std::memcpy(&result, from, std::min(size, sizeof(T)));
  return result;
}

/// Fills as much of a caller's struct as it has.
template <class T>
void write_struct(T* to, const char* name, T value) {
  value.size = stated_size(required(to, name));
  std::memcpy(to, &value, std::min(value.size, sizeof(T)));
}

}  // namespace tickgraph::api
