#include <dlfcn.h>
#include <link.h>

#include <tickgraph/base/os/library.h>

namespace tickgraph::os {

Library::Library(const std::string& file, Binding binding)
    : handle_(::dlopen(file.c_str(),
                       (binding == Binding::Now ? RTLD_NOW : RTLD_LAZY) | RTLD_LOCAL | RTLD_NODELETE)) {
  if (handle_ == nullptr) error_ = ::dlerror();
}

void* Library::symbol(const char* name) const { return ::dlsym(handle_, name); }

std::filesystem::path own_folder() {
  Dl_info info{};
  link_map* map = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_folder), &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
  std::error_code ignored;
  const char* file = map != nullptr && *map->l_name != '\0' ? map->l_name : "/proc/self/exe";
  return std::filesystem::canonical(file, ignored).parent_path();
}

}  // namespace tickgraph::os
