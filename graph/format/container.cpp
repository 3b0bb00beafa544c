#include <array>
#include <bit>
#include <cstring>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <tickgraph/base/checked.h>
#include <tickgraph/base/fork.h>
#include <tickgraph/base/os/file.h>
#include <tickgraph/graph/file.h>
#include <tickgraph/graph/format/container.h>

namespace tickgraph::tg {
namespace {

using Bytes = std::span<const std::byte>;

constexpr std::array<char, 4> kIdentifier{'T', 'K', 'G', 'R'};

struct Header {
  uint32_t root_offset = 0;
  std::array<char, 4> identifier = kIdentifier;
  uint32_t version = kFormatVersion;
  uint32_t unused = 0;
  uint64_t weights_offset = 0;
  uint64_t file_size = 0;
  /// Of the whole file, with this field as 0.
  uint64_t checksum = 0;
  std::array<uint64_t, 3> reserved{};
};
static_assert(sizeof(Header) == kBufferAlignment && std::endian::native == std::endian::little);

/// `feed` passes the rest of the file, in parts, to the function that it is given.
template <class Feed>
uint64_t checksum_of(Header header, const Feed& feed) {
  header.checksum = 0;
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_64bits_reset(&state);
  XXH3_64bits_update(&state, &header, sizeof header);
  feed([&](Bytes part) { XXH3_64bits_update(&state, part.data(), part.size()); });
  return XXH3_64bits_digest(&state);
}

Buffer aligned(const Buffer& file) {
  if (reinterpret_cast<uintptr_t>(file.data()) % kBufferAlignment == 0) return file;
  Buffer copy = Buffer::on_heap(file.size);
  std::memcpy(copy.data(), file.data(), file.size);
  return copy;
}

}  // namespace

bool has_identifier(const Buffer& file) {
  return file.size >= offsetof(Header, version) &&
         std::memcmp(file.data() + offsetof(Header, identifier), kIdentifier.data(), kIdentifier.size()) == 0;
}

Sections open_container(const Buffer& file, bool verify_checksum) {
  Header header;
  if (file.size < sizeof header) fail(ErrorCode::InvalidModel, "the .tg file is cut short inside its header");
  std::memcpy(&header, file.data(), sizeof header);
  if (header.version > kFormatVersion) {
    fail(ErrorCode::Unsupported, "it is a .tg file of format version ", header.version,
         ", and tickgraph " TICKGRAPH_VERSION " reads up to version ", kFormatVersion,
         ": use a newer tickgraph");
  }
  if (header.file_size != file.size) {
    fail(ErrorCode::InvalidModel, "the .tg file is ", header.file_size > file.size ? "cut short" : "damaged",
         ": expected ", header.file_size, " bytes, got ", file.size);
  }
  if (header.version == 0 || header.weights_offset <= sizeof header || header.weights_offset > file.size ||
      header.weights_offset % kBufferAlignment != 0) {
    fail(ErrorCode::InvalidModel, "the .tg file's header is damaged");
  }
  const auto rest = [&](const auto& take) {
    for (size_t at = sizeof header; at < file.size; at += kReadingStride) {
      const Buffer part = file.view(at, std::min(kReadingStride, file.size - at));
      take(Bytes(part.data(), part.size));
      release_pages(part);
      let_fork_through();
    }
  };
  if (verify_checksum && checksum_of(header, rest) != header.checksum) {
    fail(ErrorCode::InvalidModel, "the .tg file is damaged: its checksum does not match");
  }
  const Buffer whole = aligned(file);
  return {whole.view(0, header.weights_offset),
          whole.view(header.weights_offset, file.size - header.weights_offset)};
}

void write_container(const std::filesystem::path& path, Bytes flatbuffer, std::span<const Bytes> weights) {
  static constexpr std::array<std::byte, kBufferAlignment> kPadding{};
  Header header{.file_size = sizeof(Header)};
  std::vector<Bytes> parts{std::as_bytes(std::span(&header, 1))};
  const auto append = [&](Bytes part) {
    parts.push_back(part);
    const size_t padded = round_up(part.size(), kBufferAlignment);
    if (padded != part.size()) parts.emplace_back(kPadding.data(), padded - part.size());
    header.file_size += padded;
  };
  append(flatbuffer);
  header.weights_offset = header.file_size;
  for (const Bytes part : weights) append(part);

  // All other offsets in a FlatBuffer are relative, so with this one the whole file is a FlatBuffer.
  std::memcpy(&header.root_offset, flatbuffer.data(), sizeof header.root_offset);
  header.root_offset += sizeof header;
  header.checksum = checksum_of(
      header, [&](const auto& take) { std::ranges::for_each(std::span(parts).subspan(1), take); });
  os::write_file_atomically(path, parts);
}

}  // namespace tickgraph::tg
