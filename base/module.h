#pragma once

#include <string>

#include <tickgraph/base/log.h>
#include <tickgraph/base/thread_state.h>

/// Modules keep heavy dependencies out of libtickgraph. `libtickgraph_NAME.so` lies beside the library,
/// is loaded on first use and is never unloaded. It holds its own copy of the core code, so C++ objects
/// and Errors may cross, but static state is not shared and both sides must come from one version.
namespace tickgraph {

/// What a module's one exported function, `tickgraph_module`, returns.
struct ModuleEntry {
  const char* version = TICKGRAPH_VERSION;
  void (*adopt_logger)(Logger&) = &tickgraph::adopt_logger;
  /// A struct of functions, whose type the module and its loader agree on.
  const void* functions = nullptr;
  decltype(&tickgraph::adopt_thread_state) adopt_thread_state = &tickgraph::adopt_thread_state;
};

/// Throws Unsupported, with the loader's reason, if the module or a library that it needs is missing.
const void* load_module_functions(const std::string& name);

template <class Functions>
const Functions& load_module(const std::string& name) {
  return *static_cast<const Functions*>(load_module_functions(name));
}

}  // namespace tickgraph

extern "C" [[gnu::visibility("default")]] const tickgraph::ModuleEntry* tickgraph_module();
