#pragma once

#include <filesystem>

#include <tickgraph/memory/buffer.h>

namespace tickgraph {

/// A file's bytes, mapped read-only. Throws Io, naming the file and the cause.
Buffer map_file(const std::filesystem::path& path);
/// The same bytes in memory of their own, which no later change to the file reaches.
Buffer copy_of_file(const std::filesystem::path& path);

/// The same bytes in a scratch file, whose pages can be let go as the heap's cannot. `bytes` itself if there
/// is no room for one.
Buffer moved_to_scratch_file(const Buffer& bytes);

/// Whether these are the few lines that Git LFS leaves in place of a file that it has not fetched.
bool is_git_lfs_pointer(const Buffer& file);

/// If `bytes` lie in a mapped file, stops them counting as resident until they are read again. For bytes that
/// have been copied or checked, and may never be needed again.
void release_pages(const Buffer& bytes);
/// How much a reader of a whole file takes between calls of `release_pages`.
inline constexpr size_t kReadingStride = size_t{4} << 20;

}  // namespace tickgraph
