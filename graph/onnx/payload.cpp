#include <charconv>
#include <fstream>

#include <tickgraph/base/error.h>
#include <tickgraph/graph/onnx/payload.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::onnx_import {
namespace {

namespace fs = std::filesystem;

int stored_bits(DataType type) { return type == DataType::Bool ? 8 : type_info(type).bits; }

size_t byte_count(const std::map<std::string, std::string>& entries, const std::string& key,
                  size_t otherwise) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return otherwise;
  const char* end = entry->second.data() + entry->second.size();
  size_t count = 0;
  const auto parsed = std::from_chars(entry->second.data(), end, count);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    fail(ErrorCode::InvalidModel, "its external data has the ", key, " '", entry->second,
         "', expected a number");
  }
  return count;
}

bool escapes(const fs::path& relative) {
  return relative.empty() || relative.is_absolute() || *relative.begin() == "..";
}

/// Links are followed before the check, so that none leads out of the folder.
fs::path locate(const fs::path& folder, const std::string& location) {
  const auto refuse = [&] {
    fail(ErrorCode::InvalidModel, "its external data '", location, "' lies outside the model's folder");
  };
  if (escapes(fs::path(location).lexically_normal())) refuse();
  std::error_code error;
  const fs::path root = fs::canonical(folder.empty() ? "." : folder, error);
  const fs::path file = error ? fs::path() : fs::canonical(root / location, error);
  if (error)
    fail(ErrorCode::Io, "cannot open its external data ", (folder / location).string(), ": ",
         error.message());
  if (escapes(file.lexically_relative(root))) refuse();
  return file;
}

}  // namespace

DataType element_type(int64_t number) {
  const auto type = static_cast<DataType>(number);
  if (number < 0 || number > UINT8_MAX || type_info(type).type_class == TypeClass::None) {
    fail(ErrorCode::Unsupported, "element type ", number, number == 14 || number == 15 ? " (complex)" : "",
         " is not supported");
  }
  return type;
}

size_t packed_size(DataType type, const Shape& shape) {
  return (shape.elements() * stored_bits(type) + 7) / 8;
}

Tensor unpack(DataType type, const Shape& shape, const Buffer& bytes) {
  if (bytes.size != packed_size(type, shape)) {
    fail(ErrorCode::InvalidModel, type, shape, " needs ", packed_size(type, shape), " bytes, but it has ",
         bytes.size);
  }
  const int bits = stored_bits(type);
  if (bits >= 8 && type != DataType::Bool) return {type, shape, bytes};
  Tensor result = Tensor::allocate(type, shape);
  const auto* from = reinterpret_cast<const uint8_t*>(bytes.data());
  auto* to = result.data<uint8_t>();
  for (int64_t i = 0; i < result.elements(); ++i) {
    to[i] =
        type == DataType::Bool ? from[i] != 0 : (from[i * bits / 8] >> (i * bits % 8)) & ((1 << bits) - 1);
  }
  return result;
}

Tensor densify(const Shape& shape, const Tensor& values, const Tensor& indices) {
  const Shape extents = indices.rank() == 2 ? shape : Shape{shape.elements()};
  const auto width = static_cast<int64_t>(extents.size());
  if (!is_integer(indices.type()) || indices.elements() != values.elements() * width) {
    fail(ErrorCode::InvalidModel, "it has the values ", values, " but the indices ", indices);
  }
  Tensor dense = Tensor::zeros(values.type(), shape);
  for (int64_t i = 0; i < values.elements(); ++i) {
    int64_t position = 0;
    for (int64_t axis = 0; axis < width; ++axis) {
      const int64_t index = read_integer(indices, i * width + axis);
      if (index < 0 || index >= extents[axis])
        fail(ErrorCode::InvalidModel, "index ", index, " lies outside ", shape);
      position = position * extents[axis] + index;
    }
    copy_elements(values, i, dense, position, 1);
  }
  return dense;
}

Buffer read_external_data(const std::optional<fs::path>& folder,
                          const std::map<std::string, std::string>& entries, size_t size) {
  const auto location = entries.find("location");
  if (location == entries.end()) fail(ErrorCode::InvalidModel, "its external data has no location");
  if (!folder) {
    fail(ErrorCode::InvalidArgument, "its data is in the file '", location->second,
         "', which can only be found when the model is loaded from a path");
  }
  const fs::path file = locate(*folder, location->second);
  const size_t offset = byte_count(entries, "offset", 0);
  // Some writers put a length of 0 for "as many as it needs".
  if (const size_t length = byte_count(entries, "length", 0); length != 0 && length != size) {
    fail(ErrorCode::InvalidModel, "it needs ", size, " bytes, but its external data has the length ", length);
  }
  std::error_code error;
  const size_t file_size = fs::file_size(file, error);
  if (error) fail(ErrorCode::Io, "cannot read ", file.string(), ": ", error.message());
  if (offset > file_size || size > file_size - offset) {
    fail(ErrorCode::InvalidModel, "it needs ", size, " bytes at ", offset, " of ", file.string(),
         ", which has ", file_size);
  }
  Buffer bytes = Buffer::on_heap(size);
  std::ifstream stream(file, std::ios::binary);
  stream.seekg(static_cast<std::streamoff>(offset));
  if (!stream.read(reinterpret_cast<char*>(bytes.data()), static_cast<std::streamsize>(size))) {
    fail(ErrorCode::Io, "cannot read ", file.string());
  }
  return bytes;
}

}  // namespace tickgraph::onnx_import
