#include <tickgraph/base/os/file.h>
#include <tickgraph/graph/file.h>

namespace tickgraph {

Buffer map_file(const std::filesystem::path& path) {
  const os::MappedFile file = os::map_file(path);
  if (file.size == 0) return Buffer::on_heap(0);
  return {.owner = file.mapping, .base = file.mapping.get(), .size = file.size};
}

void release_pages(const Buffer& bytes) { os::release_file_pages(bytes.owner, {bytes.data(), bytes.size}); }

}  // namespace tickgraph
