#pragma once

#include <span>
#include <string>

#include <onnxruntime_c_api.h>

#include <tickgraph/runtime/api/tickgraph.hpp>

/// ONNX Runtime's C interface over ours. Its header only declares the Ort types, and this folder defines
/// them.
namespace tickgraph::ort {

/// Each of these fills in its part of the table.
void add_environment(OrtApi& api);
void add_session_options(OrtApi& api);
void add_run_options(OrtApi& api);
void add_providers(OrtApi& api);
void add_memory(OrtApi& api);
void add_type_info(OrtApi& api);
void add_values(OrtApi& api);
void add_strings(OrtApi& api);
void add_sessions(OrtApi& api);
void add_metadata(OrtApi& api);
void add_bindings(OrtApi& api);
void add_statuses(OrtApi& api);

[[noreturn]] inline void refuse(const std::string& message) { throw Error(TG_INVALID_ARGUMENT, message); }
[[noreturn]] inline void not_implemented(const std::string& what) {
  throw Error(TG_UNSUPPORTED, "tickgraph does not implement " + what);
}
inline void check_index(size_t index, size_t count) {
  if (index >= count) refuse("the index " + std::to_string(index) + " is not below " + std::to_string(count));
}

/// The status for the exception that is being handled.
OrtStatus* current_status() noexcept;

template <class Body>
OrtStatus* status_of(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return current_status();
  }
}

/// A pointer that a caller gave. It is refused if it is null, unless it is taken as a pointer.
template <class T>
struct Given {
  T* pointer;

  operator T*() const { return pointer; }
  operator T&() const {
    if (pointer == nullptr) refuse("an argument is null");
    return *pointer;
  }
};

template <>
struct Given<const char> {
  const char* pointer;

  operator const char*() const { return pointer; }
  operator std::string() const {
    if (pointer == nullptr) refuse("a string is null");
    return pointer;
  }
};

template <class T>
auto given(T argument) {
  using Pointee = std::remove_pointer_t<T>;
  if constexpr (std::is_pointer_v<T> && !std::is_void_v<Pointee> && !std::is_function_v<Pointee>) {
    return Given<Pointee>{argument};
  } else {
    return argument;
  }
}

/// The caller's array, which may be null only if it is empty.
template <class T>
std::span<T> array(T* first, size_t count) {
  if (first == nullptr && count != 0) refuse("an array is null");
  return {first, count};
}

template <class... Arguments>
using Entry = OrtStatus* (*)(Arguments...) noexcept;

/// `Body` is a lambda that throws where the entry returns a status. It takes a pointer that must not be null
/// as a reference or a std::string.
template <class... Arguments, class Body>
void set(Entry<Arguments...>& entry, Body /*body*/) {
  entry = [](Arguments... arguments) noexcept { return status_of([&] { Body{}(given(arguments)...); }); };
}

/// For entries that only tune ONNX Runtime: they succeed, and do nothing.
template <class... Entries>
void accept(Entries&... entries) {
  (set(entries, [](auto... /*arguments*/) {}), ...);
}

template <class... Objects>
void set_releases(void (*&... entries)(Objects*)) {
  ((entries = [](Objects* object) { delete object; }), ...);
}

}  // namespace tickgraph::ort
