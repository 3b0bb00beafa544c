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

/// Maps a copy of the bytes in a file that has no name, in TMPDIR or else /var/tmp. Unlike the heap's, its
/// pages can be let go. Empty if that folder is itself in memory, is short of room or cannot be written.
MappedFile map_scratch_copy(std::span<const std::byte> bytes);

/// Stops those bytes counting as resident until they are read again. It does nothing unless `mapping` is from
/// `map_file` or `map_scratch_copy`.
void release_file_pages(const std::shared_ptr<void>& mapping, std::span<std::byte> bytes);

/// Writes the parts beside `path`, flushes them and renames the result over it, so that a failure or a
/// kill leaves the old file whole. Throws Io.
void write_file_atomically(const std::filesystem::path& path,
                           std::span<const std::span<const std::byte>> parts);

}  // namespace tickgraph::os
