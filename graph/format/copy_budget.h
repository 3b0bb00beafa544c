#pragma once

#include <string>
#include <vector>

#include <flatbuffers/flatbuffers.h>

#include <tickgraph/base/error.h>

namespace tickgraph {

/// The verifier's settings for a FlatBuffer of this size. Its defaults allow too few tables.
inline flatbuffers::Verifier::Options verifier_limits(size_t size) {
  constexpr size_t kSmallestTable = 4;
  if (size >= FLATBUFFERS_MAX_BUFFER_SIZE)
    fail(ErrorCode::InvalidModel, "a FlatBuffer cannot have ", size, " bytes");
  return {.max_depth = 8, .max_tables = static_cast<flatbuffers::uoffset_t>(size / kSmallestTable)};
}

/// Copies out of a verified FlatBuffer. Any number of tables may point at one string or vector, so it counts
/// the bytes, to keep a small file from unfolding into gigabytes. An absent field gives an empty copy.
class CopyBudget {
 public:
  explicit CopyBudget(size_t bytes) : left_(bytes) {}

  std::string operator()(const flatbuffers::String* source) {
    if (source == nullptr) return {};
    spend(source->size());
    return source->str();
  }

  template <class T>
    requires std::is_arithmetic_v<T>
  std::vector<T> operator()(const flatbuffers::Vector<T>* source) {
    if (source == nullptr || source->empty()) return {};
    spend(source->size() * sizeof(T));
    // The verifier does not check that eight-byte elements are aligned.
    std::vector<T> copy(source->size());
    std::memcpy(copy.data(), source->Data(), copy.size() * sizeof(T));
    return copy;
  }

  std::vector<std::string> operator()(
      const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>* source) {
    return each(source, [&](const flatbuffers::String& item) { return (*this)(&item); });
  }

  /// What `convert` makes of each table.
  template <class Table, class Convert>
  auto each(const flatbuffers::Vector<flatbuffers::Offset<Table>>* source, const Convert& convert)
      -> std::vector<std::invoke_result_t<Convert, const Table&>> {
    std::vector<std::invoke_result_t<Convert, const Table&>> copy;
    if (source == nullptr) return copy;
    spend(source->size() * sizeof(flatbuffers::uoffset_t));
    copy.reserve(source->size());
    for (const Table* item : *source) copy.push_back(convert(*item));
    return copy;
  }

  void spend(size_t bytes) {
    if (bytes > left_) fail(ErrorCode::InvalidModel, "the file is damaged: its parts overlap");
    left_ -= bytes;
  }

 private:
  size_t left_;
};

}  // namespace tickgraph
