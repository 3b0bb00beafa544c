#include "gil.h"

#include <unistd.h>

namespace tickgraph::python {
namespace {

struct SleepIfUnwound {
  bool returned = false;

  ~SleepIfUnwound() {
    while (!returned) pause();
  }
};

/// Not inlined, so that the guard's frame is unwound before any that is `noexcept`.
template <class Take>
[[gnu::noinline]] void take_or_sleep(const Take& take) {
  SleepIfUnwound guard;
  take();
  guard.returned = true;
}

}  // namespace

GilHeld::GilHeld() {
  take_or_sleep([&] { before_ = PyGILState_Ensure(); });
}

GilReleased::~GilReleased() {
  take_or_sleep([&] { PyEval_RestoreThread(thread_); });
}

}  // namespace tickgraph::python
