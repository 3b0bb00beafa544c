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
  CommandQueue(const DeviceTraits& device, Allocator allocator);
  ~CommandQueue() override;

  Stream stream() const override { return handle_.get(); }
  void copy(const Buffer& from, const Buffer& to, size_t bytes) override;

  cl_command_queue get() const { return handle_.get(); }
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
  QueueHandle handle_;
  std::optional<StopWord> stop_word_;
};

}  // namespace tickgraph::opencl
