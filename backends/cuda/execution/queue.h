#pragma once

#include <tickgraph/backends/cuda/task.h>

namespace tickgraph::cuda {

/// What the host and the device tell each other while a plan runs. It lies in pinned memory.
struct Signals {
  alignas(64) volatile int stop;
  alignas(64) volatile int done;
  /// The failure word and one scalar, as `tg_peek` writes them.
  alignas(64) volatile int64_t answer[2];
};

/// Memory that all the plans of a session use in turn. It moves only when it must grow.
class Scratch {
 public:
  Scratch(Allocator& allocator, Stream stream, const char* role)
      : allocator_(allocator), stream_(stream), role_(role) {}
  std::byte* reserve(size_t bytes);

 private:
  Allocator& allocator_;
  Stream stream_;
  const char* role_;
  Buffer buffer_;
};

class CudaQueue final : public Queue {
 public:
  CudaQueue(Context& context, cudaStream_t callers_stream);
  ~CudaQueue() override;

  Stream stream() const override { return stream_; }
  void copy(const Buffer& from, const Buffer& to, size_t bytes) override;
  void copy_all(std::span<const PitchedCopy> copies) override;

  cudaStream_t cuda_stream() const { return stream_; }
  /// For capturing graphs, which the caller's stream may not allow.
  cudaStream_t capture_stream();
  Signals& signals() const { return *reinterpret_cast<Signals*>(signals_.data()); }
  std::byte* exchange_buffer();
  /// After a failure, which may have left an exchange unfinished.
  void reset_exchange_buffer() { exchange_buffer_ = {}; }

  /// Waits until the stream is idle or, if `until_done`, until the device signals so. Meanwhile it passes on
  /// a request to stop.
  void wait(StopSignal& stop, bool until_done = false) const;

 private:
  Context& context_;
  StreamHandle own_stream_;
  StreamHandle capture_stream_;
  cudaStream_t stream_;
  Buffer signals_;
  Buffer exchange_buffer_;

 public:
  Scratch staging;
  Scratch pinned_staging;
  Scratch workspace;
  Scratch events;
  LibraryHandles libraries;
};

}  // namespace tickgraph::cuda
