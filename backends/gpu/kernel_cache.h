#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tickgraph::gpu {

/// 128 bits, as hexadecimal digits.
std::string content_hash(std::string_view content);

/// Compiled kernels on disk, shared between threads and processes. It only ever saves time: an entry that is
/// missing, damaged or cannot be written is logged and compiled again.
class KernelCache {
 public:
  /// An empty `folder` means `tickgraph/kernels` in the user's cache folder. `toolchain` must name all but
  /// the source that a binary depends on: the device, the compiler or driver, and their options.
  KernelCache(std::filesystem::path folder, std::string toolchain);

  std::optional<std::string> find(std::string_view source) const;
  void store(std::string_view source, std::string_view binary) const;

 private:
  std::filesystem::path path_of(std::string_view source) const;

  std::filesystem::path folder_;
  std::string toolchain_;
};

}  // namespace tickgraph::gpu
