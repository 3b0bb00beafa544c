#include "value.h"

namespace tickgraph::ort {
namespace {

std::vector<std::string>& strings_of(const OrtValue& value) {
  if (!value.strings) refuse("the value is no tensor of strings");
  return *value.strings;
}

std::string& string_at(const OrtValue& value, size_t index) {
  check_index(index, strings_of(value).size());
  return (*value.strings)[index];
}

size_t total_length(const OrtValue& value) {
  size_t total = 0;
  for (const std::string& string : strings_of(value)) total += string.size();
  return total;
}

void check_count(const OrtValue& value, size_t count) {
  if (count != strings_of(value).size())
    refuse("the tensor has " + std::to_string(value.strings->size()) + " strings, not " +
           std::to_string(count));
}

char* buffer_with_room(void* buffer, size_t room, size_t needed) {
  if (room < needed) refuse("the buffer needs " + std::to_string(needed) + " bytes");
  return array(static_cast<char*>(buffer), needed).data();
}

}  // namespace

void add_strings(OrtApi& api) {
  set(api.FillStringTensor, [](OrtValue& value, const char* const* strings, size_t count) {
    check_count(value, count);
    for (size_t i = 0; i < count; ++i) {
      std::string string = given(array(strings, count)[i]);
      (*value.strings)[i] = std::move(string);
    }
  });
  set(api.FillStringTensorElement,
      [](OrtValue& value, const std::string& string, size_t index) { string_at(value, index) = string; });
  set(api.GetResizedStringTensorElementBuffer, [](OrtValue& value, size_t index, size_t length, char*& out) {
    string_at(value, index).resize(length);
    out = string_at(value, index).data();
  });
  set(api.GetStringTensorDataLength, [](const OrtValue& value, size_t& out) { out = total_length(value); });
  set(api.GetStringTensorContent,
      [](const OrtValue& value, void* buffer, size_t room, size_t* offsets, size_t count) {
        check_count(value, count);
        char* text = buffer_with_room(buffer, room, total_length(value));
        for (size_t i = 0, offset = 0; i < count; ++i) {
          array(offsets, count)[i] = offset;
          offset += (*value.strings)[i].copy(text + offset, std::string::npos);
        }
      });
  set(api.GetStringTensorElementLength,
      [](const OrtValue& value, size_t index, size_t& out) { out = string_at(value, index).size(); });
  set(api.GetStringTensorElement, [](const OrtValue& value, size_t room, size_t index, void* buffer) {
    const std::string& string = string_at(value, index);
    string.copy(buffer_with_room(buffer, room, string.size()), std::string::npos);
  });
}

}  // namespace tickgraph::ort
