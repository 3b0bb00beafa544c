#pragma once

#include <array>
#include <bit>

#include <tickgraph/memory/allocator/allocator.h>

/// The allocator's bookkeeping. Nothing here allocates or locks.
namespace tickgraph::detail {

struct MemoryBlock;

struct BlockLinks {
  MemoryBlock* newer = nullptr;
  MemoryBlock* older = nullptr;
};

/// One allocation from the resource, live or cached.
struct MemoryBlock {
  void* base = nullptr;
  size_t capacity = 0;
  /// The part of the capacity that its present user asked for.
  size_t needed = 0;
  AllocationShape shape;
  Stream stream = nullptr;
  Holder holder;
  uint64_t uses = 0;
  uint64_t last_request = 0;
  BlockLinks by_age;
  BlockLinks by_shape;
  BlockLinks by_size;
  /// Room for the control block of the `Buffer::owner` that shares it.
  alignas(std::max_align_t) std::array<std::byte, 48> control;
};

template <BlockLinks MemoryBlock::* Links>
class BlockList {
 public:
  MemoryBlock* newest() const { return newest_; }
  MemoryBlock* oldest() const { return oldest_; }

  void push(MemoryBlock* block) {
    block->*Links = {nullptr, newest_};
    (newest_ ? (newest_->*Links).newer : oldest_) = block;
    newest_ = block;
  }
  void remove(MemoryBlock* block) {
    const auto [newer, older] = block->*Links;
    (newer ? (newer->*Links).older : newest_) = older;
    (older ? (older->*Links).newer : oldest_) = newer;
  }
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (MemoryBlock* block = newest_; block; block = (block->*Links).older) visit(*block);
  }
  /// The newest that is wanted. It looks at only a few, so that a request takes constant time.
  template <class Wanted>
  MemoryBlock* find(const Wanted& wanted) const {
    int left = 32;
    for (MemoryBlock* block = newest_; block && left-- > 0; block = (block->*Links).older) {
      if (wanted(*block)) return block;
    }
    return nullptr;
  }

 private:
  MemoryBlock* newest_ = nullptr;
  MemoryBlock* oldest_ = nullptr;
};

using BlocksByAge = BlockList<&MemoryBlock::by_age>;

/// Freed blocks, indexed by the shape that they last served, by capacity and by age.
class BlockCache {
 public:
  size_t bytes() const { return bytes_; }
  const BlocksByAge& blocks() const { return by_age_; }

  void insert(MemoryBlock* block) {
    by_age_.push(block);
    by_shape_[chain_of(block->shape)].push(block);
    by_size_[bin_of(block->capacity)].push(block);
    bytes_ += block->capacity;
  }
  void remove(MemoryBlock* block) {
    by_age_.remove(block);
    by_shape_[chain_of(block->shape)].remove(block);
    by_size_[bin_of(block->capacity)].remove(block);
    bytes_ -= block->capacity;
  }

  MemoryBlock* find_exact(const AllocationShape& shape, Stream stream) const {
    return by_shape_[chain_of(shape)].find(
        [&](const MemoryBlock& block) { return block.shape == shape && block.stream == stream; });
  }
  /// A block of `bytes` or up to an eighth more, from `stream` if there is one.
  MemoryBlock* find_near(size_t bytes, Stream stream) const {
    const size_t most = bytes + bytes / 8;
    for (const bool any_stream : {false, true}) {
      const auto fits = [&](const MemoryBlock& block) {
        return block.capacity >= bytes && block.capacity <= most && (any_stream || block.stream == stream);
      };
      for (size_t bin = bin_of(bytes); bin <= bin_of(most); ++bin) {
        if (MemoryBlock* block = by_size_[bin].find(fits)) return block;
      }
    }
    return nullptr;
  }

 private:
  static size_t chain_of(const AllocationShape& shape) {
    return (shape.length * 32 + static_cast<size_t>(shape.type)) * 0x9E3779B97F4A7C15 >> 56;
  }
  /// Eight bins to each power of two. A capacity is at least kBufferAlignment.
  static size_t bin_of(size_t capacity) {
    const size_t shift = std::bit_width(capacity) - 4;
    return shift * 8 + (capacity >> shift & 7);
  }

  size_t bytes_ = 0;
  BlocksByAge by_age_;
  std::array<BlockList<&MemoryBlock::by_shape>, 256> by_shape_;
  std::array<BlockList<&MemoryBlock::by_size>, 512> by_size_;
};

}  // namespace tickgraph::detail
