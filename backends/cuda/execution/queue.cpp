#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include <tickgraph/backends/cuda/execution/queue.h>
#include <tickgraph/backends/cuda/megakernel/launch.h>

namespace tickgraph::cuda {
namespace {

/// Waiting spins at first, as the driver's own does, and sleeps once that no longer shows in the result.
constexpr int64_t kSpinNs = 20'000'000;
constexpr std::chrono::microseconds kNap(100);
/// A faulting kernel never signals, so the stream is asked too, but seldom: that takes over a microsecond.
constexpr int64_t kQueryIntervalNs = 200'000;

constexpr size_t kPitchedCopyWords = 6;
constexpr int kCopyThreads = 512;
constexpr size_t kCopiedByThreadBlock = 32 << 10;

}  // namespace

std::byte* Scratch::reserve(size_t bytes) {
  if (bytes > buffer_.size) {
    const bool regrows = buffer_.size > 0;
    buffer_ = {};
    buffer_ =
        allocator_.allocate(AllocationShape::bytes(regrows ? bytes + bytes / 8 : bytes), stream_, {role_});
  }
  return buffer_.data();
}

CudaQueue::CudaQueue(Context& context, cudaStream_t callers_stream)
    : context_(context),
      own_stream_(callers_stream == nullptr ? create_stream() : StreamHandle()),
      stream_(callers_stream == nullptr ? own_stream_.get() : callers_stream),
      signals_(context.pinned_memory.allocate(AllocationShape::bytes(sizeof(Signals)))),
      staging(context.memory, stream_, "inputs and outputs"),
      pinned_staging(context.pinned_memory, nullptr, "inputs and outputs"),
      workspace(context.memory, stream_, "workspace"),
      events(context.memory, stream_, "profile") {
  signals().stop = 0;
}

CudaQueue::~CudaQueue() {
  const DeviceScope scope(context_.device);
  signals().stop = 1;
  cudaStreamSynchronize(stream_);
  libraries = {};
  context_.memory.retire(stream_);
  capture_stream_.reset();
  own_stream_.reset();
}

void CudaQueue::copy(const Buffer& from, const Buffer& to, size_t bytes) {
  if (bytes == 0) return;
  const DeviceScope scope(context_.device);
  check(cudaMemcpyAsync(to.data(), from.data(), bytes, cudaMemcpyDefault, stream_), "copying memory");
  if (from.on_host() || to.on_host()) check(cudaStreamSynchronize(stream_), "copying memory");
}

void CudaQueue::copy_all(std::span<const PitchedCopy> copies) {
  if (copies.empty() || (copies.size() == 1 && copies.front().runs == 1)) return Queue::copy_all(copies);
  const DeviceScope scope(context_.device);
  const auto is_own = [&, is_only_device = device_count() == 1](const Buffer& buffer) {
    if (buffer.on_host() || is_only_device) return !buffer.on_host();
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, buffer.data()), "copying memory");
    return attributes.device == context_.device;
  };
  std::vector<uint64_t> table;
  size_t largest = 0;
  const auto launch = [&] {
    const auto count = static_cast<int64_t>(table.size() / kPitchedCopyWords);
    const auto shares =
        std::min<int64_t>((largest - 1) / kCopiedByThreadBlock + 1, context_.traits.processors);
    table.resize(kMostPitchedCopies * kPitchedCopyWords);
    table.push_back(shares);
    launch_kernel(context_.builtins.copy, {count * shares, kCopyThreads}, {stream_},
                  std::exchange(table, {}));
    largest = 0;
  };
  for (const PitchedCopy& copy : copies) {
    const auto& [from, to, bytes, runs, from_pitch, to_pitch] = copy;
    if (bytes == 0 || runs == 0) continue;
    if (!is_own(from) || !is_own(to)) {
      Queue::copy_all({&copy, 1});
      continue;
    }
    table.insert(table.end(),
                 {argument(from.data()), argument(to.data()), bytes, runs, from_pitch, to_pitch});
    largest = std::max(largest, bytes * runs);
    if (table.size() == kMostPitchedCopies * kPitchedCopyWords) launch();
  }
  if (!table.empty()) launch();
}

cudaStream_t CudaQueue::capture_stream() {
  if (!capture_stream_) capture_stream_ = create_stream();
  return capture_stream_.get();
}

std::byte* CudaQueue::exchange_buffer() {
  if (exchange_buffer_.size == 0) {
    exchange_buffer_ = context_.memory.allocate(
        AllocationShape::bytes(kMegaExchangeOffset + kMegaExchangeBytes), stream_, {"workspace"});
    check(cudaMemsetAsync(exchange_buffer_.data(), 0, exchange_buffer_.size, stream_), "clearing GPU memory");
  }
  return exchange_buffer_.data();
}

void CudaQueue::wait(StopSignal& stop, bool until_done) const {
  const int64_t start = steady_ns();
  int64_t next_query = until_done ? start + kQueryIntervalNs : start;
  while (!until_done || signals().done == 0) {
    const int64_t now = steady_ns();
    if (now < next_query) continue;
    if (const cudaError_t status = cudaStreamQuery(stream_); status != cudaErrorNotReady) {
      check(status, "running on the GPU");
      break;
    }
    if (until_done) next_query = now + kQueryIntervalNs;
    if (stop.requested()) signals().stop = 1;
    if (now - start > kSpinNs) std::this_thread::sleep_for(kNap);
  }
  std::atomic_thread_fence(std::memory_order_acquire);
}

}  // namespace tickgraph::cuda
