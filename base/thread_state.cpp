#include <tickgraph/base/thread_state.h>

namespace tickgraph {
namespace {

// None has a constructor or destructor to run, so they serve a host's static objects too.
constinit thread_local ThreadState own_thread;
constinit ProcessState own_process;
constinit ThreadState& (*adopted_thread)() = nullptr;
constinit ProcessState* current_process = &own_process;

}  // namespace

ThreadState& thread_state() {
  if (adopted_thread != nullptr) return adopted_thread();
  ThreadState& state = own_thread;
  if (state.id == 0) [[unlikely]]
    state.id = own_process.next_thread_id++;
  return state;
}

ProcessState& process_state() { return *current_process; }

void adopt_thread_state(ThreadState& (*host_thread)(), ProcessState& host_process) {
  adopted_thread = host_thread;
  current_process = &host_process;
}

}  // namespace tickgraph
