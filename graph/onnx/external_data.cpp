#include <charconv>
#include <cstring>

#include <tickgraph/base/error.h>
#include <tickgraph/graph/file.h>
#include <tickgraph/graph/onnx/external_data.h>

namespace tickgraph::onnx_import {
namespace {

namespace fs = std::filesystem;

/// 0 if there is no such entry.
size_t byte_count(const ExternalData::Entries& entries, const std::string& key) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return 0;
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

fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path result = fs::canonical(path, error);
  if (error) fail(ErrorCode::Io, "cannot read '", path.string(), "': ", error.message());
  return result;
}

}  // namespace

/// Links are followed before the check, so that none leads out of the folder. A model that is a link itself,
/// as in Hugging Face's cache, may also link to data in the folder where it really lies.
fs::path ExternalData::locate(const std::string& location) const {
  if (!model_) {
    fail(ErrorCode::InvalidArgument, "its data is in the file '", location,
         "', which can only be found when the model is loaded from a path");
  }
  if (!escapes(fs::path(location).lexically_normal())) {
    const fs::path folder = resolved(model_->parent_path());
    fs::path file = resolved(folder / location);
    for (const fs::path& root : {folder, resolved(*model_).parent_path()}) {
      if (!escapes(file.lexically_relative(root))) return file;
    }
  }
  fail(ErrorCode::InvalidModel, "its external data '", location, "' lies outside the model's folder");
}

Buffer ExternalData::read(const Entries& entries, size_t size) {
  const auto entry = entries.find("location");
  if (entry == entries.end()) fail(ErrorCode::InvalidModel, "its external data has no location");
  const std::string& location = entry->second;
  if (!files_.contains(location))
    budget_.add_file(files_.emplace(location, map_file(locate(location))).first->second.size);
  const Buffer& file = files_.at(location);

  const size_t offset = byte_count(entries, "offset");
  // Some writers put a length of 0 for "as many as it needs".
  if (const size_t length = byte_count(entries, "length"); length != 0 && length != size) {
    fail(ErrorCode::InvalidModel, "it needs ", size, " bytes, but its external data has the length ", length);
  }
  if (offset > file.size || size > file.size - offset) {
    fail(ErrorCode::InvalidModel, "it needs ", size, " bytes at ", offset, " of '", location, "', which has ",
         file.size);
  }
  // Any number of tensors may name the same bytes, and each may need a copy.
  budget_.spend(size);
  if (offset % alignof(std::max_align_t) == 0) return file.view(offset, size);
  Buffer aligned = Buffer::on_heap(size);
  std::memcpy(aligned.data(), file.data() + offset, size);
  return aligned;
}

}  // namespace tickgraph::onnx_import
