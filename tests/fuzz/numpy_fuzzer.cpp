// Reads a `.npy` or `.npz` file as the CLI does, and writes what loads. Any runtime error is a right answer.

#include "numpy.h"

namespace {

void copy_array(std::string_view bytes) {
  using namespace tickgraph::cli;
  const tickgraph::Value array = decode_npy(bytes);
  if (is_numpy_type(array.type())) encode_npy(array);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tickgraph::cli;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    if (bytes.starts_with(kZipMagic)) {
      for (const NpzMember& member : decode_npz(bytes)) copy_array(member.npy);
    } else {
      copy_array(bytes);
    }
  } catch (const std::runtime_error&) {
    return 0;
  }
  return 0;
}
