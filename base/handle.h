#pragma once

#include <utility>

#include <tickgraph/base/error.h>

namespace tickgraph {

/// The single owner of a driver object. `Release` is called once, on a non-null value; its result is
/// dropped, since a destructor has nobody to tell.
template <class T, auto Release>
class Handle {
 public:
  Handle() = default;
  explicit Handle(T raw) : raw_(raw) {}
  Handle(Handle&& other) noexcept : raw_(std::exchange(other.raw_, T{})) {}
  Handle& operator=(Handle&& other) noexcept {
    if (this != &other) {
      reset();
      raw_ = std::exchange(other.raw_, T{});
    }
    return *this;
  }
  ~Handle() { reset(); }

  T get() const {
    if (!raw_) fail(ErrorCode::Internal, "a driver handle was used after its release");
    return raw_;
  }
  /// Releases the present object and returns where a creating call should write the next.
  T* out() {
    reset();
    return &raw_;
  }
  void reset() noexcept {
    if (raw_) static_cast<void>(Release(std::exchange(raw_, T{})));
  }
  explicit operator bool() const { return raw_ != T{}; }

 private:
  T raw_{};
};

}  // namespace tickgraph
