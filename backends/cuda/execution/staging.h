#pragma once

#include <vector>

#include <tickgraph/backends/cuda/execution/queue.h>

namespace tickgraph::cuda {

/// Gives a plan's inputs and outputs fixed, aligned places on the device, so that its graph never changes.
///
/// Small host tensors are packed into pinned memory, which a kernel at each end of the graph reads or writes
/// directly: that is several microseconds quicker than a copy engine. The others are copied,
/// but for a caller's device buffer that comes twice in a row. That is used where it lies, until it moves.
class Staging {
 public:
  Staging(const Context& context, const Plan& plan, CudaQueue& queue)
      : context_(context), plan_(plan), queue_(queue) {}

  /// Lays out this frame's slots. True if any address differs from last time.
  bool arrange(const Frame& frame);
  std::byte* slot_address(size_t slot) const;
  std::byte* status() const { return device_ + status_offset_; }

  /// The stamp words of a timed run, and the host's copy, which is sent with the inputs and comes back.
  std::byte* stamps() const { return device_ + stamps_offset_; }
  std::span<uint64_t> host_stamps() const;

  /// In order. The two kernels may be captured.
  void send_inputs(Frame& frame);
  void launch_opening(LaunchSite site, bool timed) const;
  void launch_closing(LaunchSite site, bool timed) const;
  void queue_device_outputs(const Frame& frame);
  /// Waits, and gives the status words.
  std::span<const uint64_t> receive_outputs(Frame& frame) const;

 private:
  enum class Transfer : uint8_t { Packed, FromHost, OnDevice, InPlace };
  struct Slot {
    size_t bytes = 0;
    Transfer via = Transfer::Packed;
    size_t offset = 0;
    std::byte* last_address = nullptr;
    /// Each move costs a new graph, so one is enough.
    bool has_moved = false;
  };

  bool is_input(size_t index) const { return index < plan_.program->inputs.size(); }
  Buffer on_device(size_t offset, size_t bytes) const {
    return {.base = device_ + offset, .size = bytes, .kind = MemoryKind::Device};
  }
  size_t stamp_words() const;
  Transfer choose_transfer(const Frame& frame, size_t index);
  void lay_out();
  void make_copies();
  bool signals_done() const;
  void transfer(LaunchSite site, const std::byte* from, std::byte* to, size_t bytes, size_t cleared_bytes,
                bool signal) const;

  const Context& context_;
  const Plan& plan_;
  CudaQueue& queue_;
  /// The plan's slots but the arena.
  std::vector<Slot> slots_;
  /// Those within the device that are yet to be queued.
  std::vector<PitchedCopy> copies_;
  /// Packed inputs, the stamps, the status and packed outputs, at the same offsets on both sides.
  size_t stamps_offset_ = 0;
  size_t status_offset_ = 0;
  size_t packed_end_ = 0;
  size_t total_bytes_ = 0;
  bool has_device_outputs_ = false;
  std::byte* device_ = nullptr;
  std::byte* pinned_ = nullptr;
};

}  // namespace tickgraph::cuda
