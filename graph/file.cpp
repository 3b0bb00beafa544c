#include <tickgraph/base/os/file.h>
#include <tickgraph/graph/file.h>

namespace tickgraph {
namespace {

Buffer buffer_of(const os::MappedFile& file) {
  if (file.size == 0) return Buffer::on_heap(0);
  return {.owner = file.mapping, .base = file.mapping.get(), .size = file.size};
}

}  // namespace

Buffer map_file(const std::filesystem::path& path) { return buffer_of(os::map_file(path)); }

Buffer copy_of_file(const std::filesystem::path& path) { return buffer_of(os::read_file(path)); }

Buffer moved_to_scratch_file(const Buffer& bytes) {
  const os::MappedFile file = os::map_scratch_copy({bytes.data(), bytes.size});
  return file.size == 0 ? bytes : buffer_of(file);
}

bool is_git_lfs_pointer(const Buffer& file) {
  constexpr size_t kLargestPointer = 1024;
  return file.size <= kLargestPointer &&
         std::string_view(reinterpret_cast<const char*>(file.data()), file.size)
             .starts_with("version https://git-lfs");
}

void release_pages(const Buffer& bytes) { os::release_file_pages(bytes.owner, {bytes.data(), bytes.size}); }

}  // namespace tickgraph
