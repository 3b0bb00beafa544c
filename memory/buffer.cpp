#include <cstdlib>

#include <tickgraph/base/checked.h>
#include <tickgraph/memory/buffer.h>

namespace tickgraph {

Buffer Buffer::view(size_t start, size_t bytes) const {
  if (start > size || bytes > size - start) {
    fail(ErrorCode::InvalidArgument, "a view of ", bytes, " bytes at ", start, " lies outside a buffer of ",
         size);
  }
  return {owner, base, offset + start, bytes, kind};
}

Buffer Buffer::on_heap(size_t bytes) {
  void* memory =
      std::aligned_alloc(kBufferAlignment, round_up<size_t>(bytes == 0 ? 1 : bytes, kBufferAlignment));
  if (memory == nullptr) fail(ErrorCode::OutOfMemory, "could not allocate ", bytes, " bytes of host memory");
  return {.owner = std::shared_ptr<void>(memory, &std::free), .base = memory, .size = bytes};
}

}  // namespace tickgraph
