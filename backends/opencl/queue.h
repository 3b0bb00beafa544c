#pragma once

#include <tickgraph/backends/opencl/driver.h>
#include <tickgraph/program/backend.h>

namespace tickgraph::opencl {

/// Its `Buffer::base` is a cl_mem, and its Stream a cl_command_queue.
std::shared_ptr<MemoryResource> device_resource(const DeviceTraits& device);

inline cl_mem memory_of(const Buffer& buffer) { return static_cast<cl_mem>(buffer.base); }

/// A word that the host can set while a kernel that reads it is running. OpenCL 1.2 promises no such thing.
class StopWord {
 public:
  static bool works_on(const DeviceTraits& device) { return device.is_cpu || device.is_nvidia; }

  explicit StopWord(const DeviceTraits& device);
  cl_mem memory() const { return memory_.get(); }
  void set(bool stop);

 private:
  /// A CPU device reads this very word. Another has its own, which is written beside the running kernel.
  alignas(128) std::atomic<cl_int> word_ = 0;
  MemoryHandle memory_;
  QueueHandle side_queue_;
};

class CommandQueue final : public Queue {
 public:
  /// On the caller's queue, or on one of its own if that is null.
  CommandQueue(const DeviceTraits& device, Allocator allocator, cl_command_queue callers = nullptr);
  ~CommandQueue() override;

  Stream stream() const override { return queue_; }
  void copy(const Buffer& from, const Buffer& to, size_t bytes) override;

  /// Where commands go at present.
  cl_command_queue get() const { return detoured_ ? own_.get() : queue_; }
  /// The commands queued between these two have events with times. If the caller's queue keeps no times, they
  /// go to one that does, and both calls wait so that the order holds.
  void begin_timing();
  void end_timing() noexcept;
  /// Throws unless the buffer is in this queue's context.
  void check_context(const Buffer& buffer) const;
  /// Queues a copy of at least one byte, with the device on one side or both.
  void enqueue_copy(const Buffer& from, const Buffer& to, size_t bytes, bool blocking,
                    cl_event* event = nullptr);
  /// Queues filling `words` 64-bit words.
  void fill(const Buffer& buffer, int64_t value, size_t words);
  Buffer allocate(size_t bytes, Holder holder);
  StopWord& stop_word();

 private:
  const DeviceTraits& device_;
  Allocator allocator_;
  cl_context context_;
  QueueHandle own_;
  cl_command_queue queue_;
  bool detoured_ = false;
  std::optional<StopWord> stop_word_;
};

}  // namespace tickgraph::opencl
