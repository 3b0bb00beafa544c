#pragma once

#include <filesystem>
#include <span>

#include <tickgraph/graph/load.h>

/// The bytes of a `.tg` file: a header, a FlatBuffer and the weights, as docs/format.md lays them out.
namespace tickgraph::tg {

inline constexpr uint32_t kFormatVersion = 1;

struct Sections {
  /// From the start of the file, whose first eight bytes are those of a FlatBuffer.
  Buffer graph;
  /// Aligned to kBufferAlignment.
  Buffer weights;
};

bool has_identifier(const Buffer& file);
/// Checks the version, the sizes and, if asked, the checksum. The sections are views of an aligned file.
Sections open_container(const Buffer& file, bool verify_checksum);
/// Each of the `weights` starts at the next multiple of kBufferAlignment.
void write_container(const std::filesystem::path& path, std::span<const std::byte> flatbuffer,
                     std::span<const std::span<const std::byte>> weights);

/// The graph in a `.tg` file, not yet verified. Its tensors are views of the file.
tickgraph::Graph read_graph(const Buffer& file, const LoadOptions& options);

}  // namespace tickgraph::tg
