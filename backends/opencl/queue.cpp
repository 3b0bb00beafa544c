#include <cstring>
#include <utility>

#include <tickgraph/backends/opencl/queue.h>

namespace tickgraph::opencl {
namespace {

class DeviceResource final : public MemoryResource {
 public:
  explicit DeviceResource(const DeviceTraits& device)
      : context_(context_of(device)), largest_(device.largest_allocation) {}

  MemoryKind kind() const override { return MemoryKind::Device; }

  void* allocate(size_t bytes, Stream /*stream*/) override {
    if (bytes > largest_) fail(ErrorCode::OutOfMemory, "the device's largest buffer is ", largest_, " bytes");
    cl_int status = CL_SUCCESS;
    cl_mem memory = clCreateBuffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, &status);
    check(status, "clCreateBuffer");
    return memory;
  }

  /// The driver keeps the object until the commands that use it have run.
  void deallocate(void* base, size_t /*bytes*/, Stream /*stream*/) noexcept override {
    clReleaseMemObject(static_cast<cl_mem>(base));
  }

  void order_after(Stream stream, Stream waiter) override {
    if (stream == nullptr) return;
    auto* const first = static_cast<cl_command_queue>(stream);
    EventHandle marker;
    check(clEnqueueMarkerWithWaitList(first, 0, nullptr, marker.out()), "clEnqueueMarkerWithWaitList");
    check(clFlush(first), "clFlush");
    cl_event event = marker.get();
    check(waiter ? clEnqueueBarrierWithWaitList(static_cast<cl_command_queue>(waiter), 1, &event, nullptr)
                 : clWaitForEvents(1, &event),
          "waiting for another queue");
  }

 private:
  cl_context context_;
  size_t largest_;
};

}  // namespace

std::shared_ptr<MemoryResource> device_resource(const DeviceTraits& device) {
  return std::make_shared<DeviceResource>(device);
}

StopWord::StopWord(const DeviceTraits& device)
    : memory_(create<MemoryHandle>("clCreateBuffer", clCreateBuffer, context_of(device),
                                   device.is_cpu ? CL_MEM_USE_HOST_PTR : CL_MEM_COPY_HOST_PTR, sizeof(word_),
                                   &word_)) {
  if (!device.is_cpu) side_queue_ = create_command_queue(device);
}

void StopWord::set(bool stop) {
  word_ = stop ? 1 : 0;
  if (!side_queue_) return;
  check(clEnqueueWriteBuffer(side_queue_.get(), memory(), CL_TRUE, 0, sizeof(word_), &word_, 0, nullptr,
                             nullptr),
        "clEnqueueWriteBuffer");
  check(clFinish(side_queue_.get()), "clFinish");
}

CommandQueue::CommandQueue(const DeviceTraits& device, Allocator allocator, cl_command_queue callers)
    : device_(device),
      allocator_(std::move(allocator)),
      context_(context_of(device)),
      own_(callers != nullptr ? QueueHandle() : create_command_queue(device)),
      queue_(callers != nullptr ? callers : own_.get()) {}

CommandQueue::~CommandQueue() {
  clFinish(get());
  allocator_.retire(get());
}

void CommandQueue::begin_timing() {
  if (has_property(queue_, CL_QUEUE_PROFILING_ENABLE)) return;
  if (!own_) own_ = create_command_queue(device_);
  check(clFinish(queue_), "clFinish");
  detoured_ = true;
}

void CommandQueue::end_timing() noexcept {
  if (std::exchange(detoured_, false)) clFinish(own_.get());
}

void CommandQueue::check_context(const Buffer& buffer) const {
  if (!buffer.on_host() &&
      query<cl_context>(clGetMemObjectInfo, memory_of(buffer), CL_MEM_CONTEXT) != context_) {
    fail(ErrorCode::InvalidArgument,
         "a tensor is in another OpenCL context than the session: give the session a queue of that context");
  }
}

void CommandQueue::copy(const Buffer& from, const Buffer& to, size_t bytes) {
  if (bytes == 0) return;
  if (from.on_host() && to.on_host()) {
    std::memcpy(to.data(), from.data(), bytes);
    return;
  }
  check_context(from);
  check_context(to);
  enqueue_copy(from, to, bytes, true);
  // The result may go straight to a session with another queue.
  if (!to.on_host()) check(clFinish(get()), "clFinish");
}

void CommandQueue::enqueue_copy(const Buffer& from, const Buffer& to, size_t bytes, bool blocking,
                                cl_event* event) {
  if (from.on_host()) {
    check(clEnqueueWriteBuffer(get(), memory_of(to), blocking, to.offset, bytes, from.data(), 0, nullptr,
                               event),
          "clEnqueueWriteBuffer");
  } else if (to.on_host()) {
    check(clEnqueueReadBuffer(get(), memory_of(from), blocking, from.offset, bytes, to.data(), 0, nullptr,
                              event),
          "clEnqueueReadBuffer");
  } else {
    check(clEnqueueCopyBuffer(get(), memory_of(from), memory_of(to), from.offset, to.offset, bytes, 0,
                              nullptr, event),
          "clEnqueueCopyBuffer");
  }
}

void CommandQueue::fill(const Buffer& buffer, int64_t value, size_t words) {
  check(clEnqueueFillBuffer(get(), memory_of(buffer), &value, sizeof(value), buffer.offset,
                            words * sizeof(value), 0, nullptr, nullptr),
        "clEnqueueFillBuffer");
}

Buffer CommandQueue::allocate(size_t bytes, Holder holder) {
  return allocator_.allocate(AllocationShape::bytes(bytes), stream(), holder);
}

StopWord& CommandQueue::stop_word() { return stop_word_ ? *stop_word_ : stop_word_.emplace(device_); }

}  // namespace tickgraph::opencl
