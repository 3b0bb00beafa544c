#include <filesystem>
#include <map>

#include <tickgraph/base/error.h>
#include <tickgraph/base/module.h>
#include <tickgraph/base/mutex.h>
#include <tickgraph/base/os/library.h>

namespace tickgraph {
namespace {

// Read at load, since a relative library path stops being valid when the host changes directory.
const std::filesystem::path kOwnFolder = os::own_folder();

}  // namespace

const void* load_module_functions(const std::string& name) {
  static constinit Mutex mutex;
  const std::scoped_lock lock(mutex);
  static std::map<std::string, const void*> loaded;
  if (const auto found = loaded.find(name); found != loaded.end()) return found->second;

  const std::string path = kOwnFolder / text("libtickgraph_", name, ".so");
  const os::Library library(path, os::Library::Binding::Now);
  if (!library) fail(ErrorCode::Unsupported, "the ", name, " module is not available: ", library.error());
  const auto enter = reinterpret_cast<decltype(&tickgraph_module)>(library.symbol("tickgraph_module"));
  if (enter == nullptr) fail(ErrorCode::Unsupported, path, " is not a tickgraph module");
  const ModuleEntry& entry = *enter();
  if (std::string_view(entry.version) != TICKGRAPH_VERSION) {
    fail(ErrorCode::Unsupported, path, " is from tickgraph ", entry.version, ", not ", TICKGRAPH_VERSION);
  }
  entry.adopt_logger(logger());
  entry.adopt_thread_state(thread_state, process_state());
  log(LogLevel::Debug, "loaded ", path);
  return loaded[name] = entry.functions;
}

}  // namespace tickgraph
