#include <charconv>
#include <cstdlib>
#include <fstream>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <tickgraph/backends/gpu/kernel_cache.h>
#include <tickgraph/base/clock.h>
#include <tickgraph/base/log.h>
#include <tickgraph/base/os/process.h>

namespace tickgraph::gpu {
namespace {

namespace fs = std::filesystem;

constexpr size_t kHashDigits = 32;

/// Empty for a user without one.
fs::path user_folder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache != '\0') return fs::path(cache) / "tickgraph/kernels";
  const char* home = std::getenv("HOME");
  return home != nullptr && *home != '\0' ? fs::path(home) / ".cache/tickgraph/kernels" : fs::path();
}

/// It covers the file's name too, so that one entry cannot stand in for another.
std::string checksum(const fs::path& path, std::string_view binary) {
  return content_hash(path.filename().string() + content_hash(binary));
}

}  // namespace

std::string content_hash(std::string_view content) {
  const XXH128_hash_t hash = XXH3_128bits(content.data(), content.size());
  std::string digits(kHashDigits, '0');
  std::to_chars(digits.data(), digits.data() + kHashDigits / 2, hash.high64, 16);
  std::to_chars(digits.data() + kHashDigits / 2, digits.data() + kHashDigits, hash.low64, 16);
  return digits;
}

KernelCache::KernelCache(fs::path folder, std::string toolchain)
    : folder_(folder.empty() ? user_folder() : std::move(folder)), toolchain_(std::move(toolchain)) {}

fs::path KernelCache::path_of(std::string_view source) const {
  return folder_ / content_hash(toolchain_ + content_hash(source));
}

std::optional<std::string> KernelCache::find(std::string_view source) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path path = path_of(source);
  std::error_code problem;
  const uintmax_t size = fs::file_size(path, problem);
  if (problem) return std::nullopt;
  std::string content(size, '\0');
  std::ifstream(path, std::ios::binary).read(content.data(), std::ssize(content));
  if (size > kHashDigits &&
      content.starts_with(checksum(path, std::string_view(content).substr(kHashDigits))))
    return content.substr(kHashDigits);
  log(LogLevel::Warning, "the cached kernel ", path.string(), " is damaged, and will be compiled again");
  return std::nullopt;
}

void KernelCache::store(std::string_view source, std::string_view binary) const {
  if (folder_.empty()) return;
  const fs::path path = path_of(source);
  const fs::path draft = text(path.string(), '.', os::process_id(), '.', ticks());
  std::error_code problem;
  fs::create_directories(folder_, problem);
  std::ofstream file(draft, std::ios::binary);
  file << checksum(path, binary) << binary;
  file.close();
  if (file) fs::rename(draft, path, problem);
  if (file && !problem) return;
  fs::remove(draft, problem);
  log(LogLevel::Info, "could not keep a compiled kernel in ", folder_.string());
}

}  // namespace tickgraph::gpu
