#include <filesystem>
#include <map>
#include <mutex>

#include <dlfcn.h>
#include <link.h>

#include <tickgraph/base/error.h>
#include <tickgraph/base/module.h>

namespace tickgraph {
namespace {

/// The folder of the library or program that holds this code.
std::filesystem::path own_folder() {
  Dl_info info{};
  link_map* map = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_folder), &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
  std::error_code ignored;
  const char* file = map != nullptr && *map->l_name != '\0' ? map->l_name : "/proc/self/exe";
  return std::filesystem::canonical(file, ignored).parent_path();
}

// Read at load, since a relative library path stops being valid when the host changes directory.
const std::filesystem::path kOwnFolder = own_folder();

}  // namespace

const void* load_module_functions(const std::string& name) {
  static std::mutex mutex;
  static std::map<std::string, const void*> loaded;
  const std::scoped_lock lock(mutex);
  if (const auto found = loaded.find(name); found != loaded.end()) return found->second;

  const std::string path = kOwnFolder / text("libtickgraph_", name, ".so");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) fail(ErrorCode::Unsupported, "the ", name, " module is not available: ", dlerror());
  const auto enter = reinterpret_cast<decltype(&tickgraph_module)>(dlsym(library, "tickgraph_module"));
  if (enter == nullptr) fail(ErrorCode::Unsupported, path, " is not a tickgraph module");
  const ModuleEntry& entry = *enter();
  if (std::string_view(entry.version) != TICKGRAPH_VERSION) {
    fail(ErrorCode::Unsupported, path, " is from tickgraph ", entry.version, ", not ", TICKGRAPH_VERSION);
  }
  entry.adopt_logger(logger());
  log(LogLevel::Debug, "loaded ", path);
  return loaded[name] = entry.functions;
}

}  // namespace tickgraph
