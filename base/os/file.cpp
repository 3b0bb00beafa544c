#include <cerrno>
#include <cstdlib>
#include <random>
#include <system_error>

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <tickgraph/base/checked.h>
#include <tickgraph/base/error.h>
#include <tickgraph/base/os/file.h>
#include <tickgraph/base/os/memory.h>

namespace tickgraph::os {
namespace {

/// An open file. Every failure says that `action` could not be done to `shown`, and why.
class File {
 public:
  File(const std::filesystem::path& path, int flags, const char* action, std::filesystem::path shown)
      : action_(action),
        shown_(std::move(shown)),
        descriptor_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    check(descriptor_ >= 0);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { ::close(descriptor_); }

  int descriptor() const { return descriptor_; }

  void check(bool succeeded) const {
    if (!succeeded) refuse(std::generic_category().message(errno));
  }
  [[noreturn]] void refuse(const std::string& cause) const {
    fail(ErrorCode::Io, "cannot ", action_, " '", shown_.string(), "': ", cause);
  }

  /// Throws unless it is a regular file.
  size_t size() const {
    struct stat status{};
    check(::fstat(descriptor_, &status) == 0);
    if (S_ISDIR(status.st_mode)) refuse("it is a folder, not a file");
    if (!S_ISREG(status.st_mode)) refuse("it is not a regular file");
    return static_cast<size_t>(status.st_size);
  }

  void read(std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = ::read(descriptor_, bytes.data(), bytes.size());
      check(count >= 0 || errno == EINTR);
      if (count == 0) refuse("it became shorter while it was being read");
      if (count > 0) bytes = bytes.subspan(count);
    }
  }

  void write(std::span<const std::span<const std::byte>> parts) const {
    for (std::span<const std::byte> part : parts) {
      while (!part.empty()) {
        const ssize_t written = ::write(descriptor_, part.data(), part.size());
        check(written >= 0 || errno == EINTR);
        if (written > 0) part = part.subspan(written);
      }
    }
  }

 private:
  const char* action_;
  std::filesystem::path shown_;
  int descriptor_;
};

/// Without O_NONBLOCK, opening a named pipe would wait for a writer.
File open_to_read(const std::filesystem::path& path) { return {path, O_RDONLY | O_NONBLOCK, "read", path}; }

}  // namespace

/// Modules hold their own copies of this code, and know each other's mappings by this type's name.
struct Unmap {
  std::byte* start;
  size_t size;
  void operator()(void* /*start*/) const { ::munmap(start, size); }
};

void release_file_pages(const std::shared_ptr<void>& mapping, std::span<std::byte> bytes) {
  const Unmap* whole = std::get_deleter<Unmap>(mapping);
  if (whole == nullptr) return;
  // Reading a byte maps up to a huge page around it, which takes in neighbours that were released before.
  const auto offset = static_cast<size_t>(bytes.data() - whole->start);
  const size_t first = offset / kHugePageBytes * kHugePageBytes;
  const size_t end = std::min(whole->size, round_up(offset + bytes.size(), kHugePageBytes));
  ::madvise(whole->start + first, end - first, MADV_DONTNEED);
}

namespace {

MappedFile map_whole(const File& file) {
  const size_t size = file.size();
  if (size == 0) return {};
  void* base = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  file.check(base != MAP_FAILED);
  return {std::shared_ptr<void>(base, Unmap{static_cast<std::byte*>(base), size}), size};
}

}  // namespace

MappedFile map_file(const std::filesystem::path& path) { return map_whole(open_to_read(path)); }

MappedFile map_scratch_copy(std::span<const std::byte> bytes) try {
  // What other programs are left at least.
  constexpr size_t kSpareBytes = size_t{4} << 30;
  const char* chosen = std::getenv("TMPDIR");
  const std::filesystem::path folder = chosen != nullptr && *chosen != 0 ? chosen : "/var/tmp";
  const File file(folder, O_TMPFILE | O_RDWR | O_EXCL, "write in", folder);
  struct statfs disk{};
  // Writing past the process's limit for a file would raise a signal.
  rlimit largest{};
  file.check(::fstatfs(file.descriptor(), &disk) == 0 && ::getrlimit(RLIMIT_FSIZE, &largest) == 0);
  if (disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC || largest.rlim_cur < bytes.size() ||
      disk.f_bavail * disk.f_bsize < bytes.size() + kSpareBytes)
    return {};
  file.write({&bytes, 1});
  return map_whole(file);
} catch (const Error&) {
  return {};
}

MappedFile read_file(const std::filesystem::path& path) {
  const File file = open_to_read(path);
  const size_t size = file.size();
  if (size == 0) return {};
  void* pages = map_pages(size);
  if (pages == nullptr)
    fail(ErrorCode::OutOfMemory, "could not allocate ", size, " bytes for a copy of '", path.string(), "'");
  MappedFile copy{std::shared_ptr<void>(pages, [size](void* start) { unmap_pages(start, size); }), size};
  file.read({static_cast<std::byte*>(pages), size});
  return copy;
}

void write_file_atomically(const std::filesystem::path& path,
                           std::span<const std::span<const std::byte>> parts) {
  struct stat old{};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  // A device or a pipe has no old content to keep, and must not be replaced.
  if (exists && !S_ISREG(old.st_mode)) return File(path, O_WRONLY, "write", path).write(parts);

  std::error_code error;
  const std::filesystem::path resolved = std::filesystem::canonical(path, error);
  const std::filesystem::path& target = error ? path : resolved;
  const std::filesystem::path temporary =
      target.parent_path() / text(".tickgraph-", std::random_device()(), ".tmp");
  const File file(temporary, O_WRONLY | O_CREAT | O_EXCL, "write", path);
  try {
    // Some file systems have no permissions to copy, which is no reason to give up.
    if (exists) static_cast<void>(::fchmod(file.descriptor(), old.st_mode & ACCESSPERMS));
    file.write(parts);
    file.check(::fsync(file.descriptor()) == 0);
    file.check(::rename(temporary.c_str(), target.c_str()) == 0);
  } catch (...) {
    ::unlink(temporary.c_str());
    throw;
  }
}

}  // namespace tickgraph::os
