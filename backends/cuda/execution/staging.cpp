#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include <tickgraph/backends/cuda/execution/staging.h>
#include <tickgraph/backends/gpu/status.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cuda {
namespace {

constexpr size_t kLargestPackedBytes = 1 << 20;
constexpr size_t kWordBytes = 16;
constexpr int kTransferThreads = 512;
/// What one thread block copies about as quickly as several would.
constexpr size_t kBytesPerThreadBlock = 16 << 10;

}  // namespace

bool Staging::arrange(const Frame& frame) {
  const Program& program = *plan_.program;
  bool changed = total_bytes_ == 0;
  slots_.resize(plan_.slot_count() - 1);
  for (size_t i = 0; i < slots_.size(); ++i) {
    Slot& slot = slots_[i];
    if (total_bytes_ == 0)
      slot.bytes = plan_.bytes_of(
          (is_input(i) ? program.inputs[i] : program.outputs[i - program.inputs.size()]).buffer);
    if (slot.bytes == 0) continue;
    const Transfer via = choose_transfer(frame, i);
    changed = std::exchange(slot.via, via) != via || (via == Transfer::InPlace && slot.has_moved) || changed;
  }
  if (changed) lay_out();
  std::byte* device = queue_.staging.reserve(total_bytes_);
  std::byte* pinned = queue_.pinned_staging.reserve(packed_end_);
  changed = changed || device != device_ || pinned != pinned_;
  device_ = device;
  pinned_ = pinned;
  return changed;
}

Staging::Transfer Staging::choose_transfer(const Frame& frame, size_t index) {
  Slot& slot = slots_[index];
  const Buffer& given = *frame.slots[index + 1];
  const bool repeats = std::exchange(slot.last_address, given.data()) == given.data();
  const Program& program = *plan_.program;
  if (is_input(index) && program.buffers[program.inputs[index].buffer].role == BufferRole::State) {
    slot.has_moved = !repeats;
    return Transfer::InPlace;
  }
  const auto is_shared = [&] {
    for (size_t other = is_input(index) ? plan_.program->inputs.size() : 0; other < slots_.size(); ++other) {
      if (other == index || slots_[other].bytes == 0) continue;
      const uint64_t start = argument(frame.slots[other + 1]->data());
      if (start < argument(given.data()) + slot.bytes && argument(given.data()) < start + slots_[other].bytes)
        return true;
    }
    return false;
  };
  if (!given.on_host() && repeats && !slot.has_moved && argument(given.data()) % kDeviceAlignment == 0 &&
      !is_shared())
    return Transfer::InPlace;
  slot.has_moved = slot.has_moved || slot.via == Transfer::InPlace;
  if (!given.on_host()) return Transfer::OnDevice;
  return slot.bytes > kLargestPackedBytes ? Transfer::FromHost : Transfer::Packed;
}

std::byte* Staging::slot_address(size_t slot) const {
  const Slot& its = slots_[slot - 1];
  return its.via == Transfer::InPlace ? its.last_address : device_ + its.offset;
}

size_t Staging::stamp_words() const { return gpu::kStepWords + plan_.program->steps.size(); }

std::span<uint64_t> Staging::host_stamps() const {
  return {reinterpret_cast<uint64_t*>(pinned_ + stamps_offset_), stamp_words()};
}

void Staging::lay_out() {
  size_t end = 0;
  const auto take = [&](size_t bytes) {
    return std::exchange(end, checked_add(end, round_up(bytes, kDeviceAlignment)));
  };
  const auto place = [&](bool packed, bool inputs) {
    for (size_t i = 0; i < slots_.size(); ++i) {
      if ((slots_[i].via == Transfer::Packed) == packed && is_input(i) == inputs &&
          slots_[i].via != Transfer::InPlace)
        slots_[i].offset = take(slots_[i].bytes);
    }
  };
  place(true, true);
  stamps_offset_ = take(stamp_words() * sizeof(uint64_t));
  status_offset_ = take(gpu::status_words(*plan_.program) * sizeof(uint64_t));
  place(true, false);
  packed_end_ = end;
  place(false, true);
  place(false, false);
  total_bytes_ = end;
  has_device_outputs_ = std::ranges::count(std::span(slots_).subspan(plan_.program->inputs.size()),
                                           Transfer::OnDevice, &Slot::via) > 0;
}

void Staging::make_copies() {
  queue_.copy_all(copies_);
  copies_.clear();
}

void Staging::send_inputs(Frame& frame) {
  copies_.clear();
  const int64_t start = frame.timed ? steady_ns() : 0;
  for (size_t i = 0; is_input(i); ++i) {
    const auto [room, via, offset, address, has_moved] = slots_[i];
    const size_t bytes = room == 0 ? 0 : std::min(room, frame.slots[i + 1]->size);
    if (bytes == 0 || via == Transfer::InPlace) continue;
    const std::byte* source = frame.slots[i + 1]->data();
    if (via == Transfer::Packed) {
      std::memcpy(pinned_ + offset, source, bytes);
    } else if (via == Transfer::OnDevice) {
      copies_.push_back({*frame.slots[i + 1], on_device(offset, bytes), bytes});
    } else {
      check(cudaMemcpyAsync(device_ + offset, source, bytes, cudaMemcpyDefault, queue_.cuda_stream()),
            "copying an input");
    }
    if (via != Transfer::OnDevice) frame.tally.transfer_bytes += bytes;
  }
  make_copies();
  if (frame.timed) frame.tally.transfer_ns += static_cast<double>(steady_ns() - start);
  queue_.signals().done = 0;
}

void Staging::transfer(LaunchSite site, const std::byte* from, std::byte* to, size_t bytes,
                       size_t cleared_bytes, bool signal) const {
  const size_t thread_blocks = std::clamp<size_t>((bytes + kBytesPerThreadBlock - 1) / kBytesPerThreadBlock,
                                                  1, signal ? 1 : context_.target.processors);
  const std::array<uint64_t, 6> arguments{argument(from),
                                          argument(to),
                                          bytes / kWordBytes,
                                          argument(status()),
                                          cleared_bytes / kWordBytes,
                                          argument(signal ? &queue_.signals().done : nullptr)};
  launch_kernel(context_.builtins.transfer, {static_cast<int64_t>(thread_blocks), kTransferThreads}, site,
                arguments);
}

void Staging::launch_opening(LaunchSite site, bool timed) const {
  const size_t status_bytes = round_up(gpu::status_words(*plan_.program) * sizeof(uint64_t), kWordBytes);
  transfer(site, pinned_, device_, timed ? status_offset_ : stamps_offset_, status_bytes, false);
  if (timed && context_.kernels.coarse_tick_ns() > 0)
    launch_kernel(context_.builtins.measure_clocks, {}, site, std::array{argument(stamps())});
}

bool Staging::signals_done() const {
  return packed_end_ - status_offset_ <= kBytesPerThreadBlock && !has_device_outputs_;
}

void Staging::launch_closing(LaunchSite site, bool timed) const {
  const size_t first = timed ? stamps_offset_ : status_offset_;
  transfer(site, device_ + first, pinned_ + first, packed_end_ - first, 0, signals_done());
}

void Staging::queue_device_outputs(const Frame& frame) {
  for (size_t i = plan_.program->inputs.size(); i < slots_.size(); ++i) {
    const auto [room, via, offset, address, has_moved] = slots_[i];
    const size_t bytes = room == 0 ? 0 : std::min(room, frame.slots[i + 1]->size);
    if (bytes > 0 && via == Transfer::OnDevice)
      copies_.push_back({on_device(offset, bytes), *frame.slots[i + 1], bytes});
  }
  make_copies();
}

std::span<const uint64_t> Staging::receive_outputs(Frame& frame) const {
  queue_.wait(frame.stop, signals_done());
  const int64_t start = frame.timed ? steady_ns() : 0;
  for (size_t i = plan_.program->inputs.size(); i < slots_.size(); ++i) {
    const auto [room, via, offset, address, has_moved] = slots_[i];
    const size_t bytes = room == 0 ? 0 : std::min(room, frame.slots[i + 1]->size);
    if (bytes == 0 || via == Transfer::OnDevice || via == Transfer::InPlace) continue;
    if (via == Transfer::Packed) {
      std::memcpy(frame.slots[i + 1]->data(), pinned_ + offset, bytes);
    } else {
      queue_.copy(on_device(offset, bytes), *frame.slots[i + 1], bytes);
    }
    frame.tally.transfer_bytes += bytes;
  }
  if (frame.timed) frame.tally.transfer_ns += static_cast<double>(steady_ns() - start);
  return {reinterpret_cast<const uint64_t*>(pinned_ + status_offset_), gpu::status_words(*plan_.program)};
}

}  // namespace tickgraph::cuda
