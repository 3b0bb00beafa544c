#pragma once

#include <Python.h>

/// Python ends a daemon thread that asks for the GIL during exit by unwinding its stack, which aborts the
/// process at the first `noexcept` frame. Unlike nanobind's guards, these leave such a thread asleep.
namespace tickgraph::python {

class GilHeld {
 public:
  GilHeld();
  GilHeld(const GilHeld&) = delete;
  GilHeld& operator=(const GilHeld&) = delete;
  ~GilHeld() { PyGILState_Release(before_); }

 private:
  PyGILState_STATE before_;
};

class GilReleased {
 public:
  GilReleased() : thread_(PyEval_SaveThread()) {}
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased();

 private:
  PyThreadState* thread_;
};

/// For calls that may log, call back or take long, so that other threads can always take the GIL.
template <class Body>
auto without_gil(const Body& body) {
  const GilReleased released;
  return body();
}

}  // namespace tickgraph::python
