#pragma once

#include <filesystem>
#include <memory>
#include <span>

namespace tickgraph::os {

struct MappedFile {
  /// Its first byte, and the owner of the mapping. Null for an empty file.
  std::shared_ptr<void> mapping;
  size_t size = 0;
};

/// Read-only. Throws Io, naming the file and the cause.
MappedFile map_file(const std::filesystem::path& path);

/// The same bytes in memory of their own, which no later change to the file reaches.
MappedFile read_file(const std::filesystem::path& path);

/// Stops those bytes counting as resident until they are read again. It does nothing unless `mapping` is from
/// `map_file`.
void release_file_pages(const std::shared_ptr<void>& mapping, std::span<std::byte> bytes);

/// Writes the parts beside `path`, flushes them and renames the result over it, so that a failure or a
/// kill leaves the old file whole. Throws Io.
void write_file_atomically(const std::filesystem::path& path,
                           std::span<const std::span<const std::byte>> parts);

}  // namespace tickgraph::os
