#include <tickgraph/backends/cuda/context.h>
#include <tickgraph/backends/cuda/driver/compiler.h>
#include <tickgraph/backends/cuda/driver/resources.h>

namespace tickgraph::cuda {
namespace {

/// Left for the arrays of a kernel's own.
constexpr size_t kStaticSharedBytes = 4 << 10;

DeviceTraits traits_of(int device, const cudaDeviceProp& properties) {
  return {device, 10 * properties.major + properties.minor, properties.multiProcessorCount,
          properties.sharedMemPerBlockOptin - kStaticSharedBytes};
}

}  // namespace

gpu::Target target_of(const DeviceTraits& device) {
  // Clusters above 8 are not portable: they need the 16 neighbouring processors of a whole large device.
  const bool is_large = device.architecture < 110 && device.processors >= 128;
  // Shared memory comes out of the first-level cache, which must keep room for a loop's weights.
  return {.dialect = gpu::Dialect::Cuda,
          .max_threads = 1024,
          .processors = device.processors,
          .shared_bytes = device.shared_bytes * 2 / 5,
          .resident_thread_blocks = device.processors,
          .cluster_size = !device.has_clusters() ? 1
                          : is_large             ? 16
                                                 : 8};
}

cudaDeviceProp device_properties(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "asking for a CUDA device's properties");
  return properties;
}

Context::Context(const BackendOptions& backend_options)
    : options(backend_options),
      device(options.device.index),
      properties(device_properties(device)),
      target(target_of(traits_of(device, properties))),
      memory(device_resource(device), options.memory_limit),
      pinned_memory(pinned_resource(device)),
      cache(options.cache_folder, text(static_cast<const char*>(properties.name), ", ",
                                       compiler_identity(traits_of(device, properties).architecture))),
      kernels(traits_of(device, properties), cache),
      builtins(kernels),
      stream(create_stream()),
      residency(memory, {.upload = std::bind_front(&Context::copy_to_device, this),
                         .demotes = options.memory_limit.has_value(),
                         .pinned = pinned_memory}) {}

void Context::copy_to_device(const Buffer& host, const Buffer& target) const {
  check(cudaMemcpyAsync(target.data(), host.data(), target.size, cudaMemcpyHostToDevice, stream.get()),
        "uploading weights");
  check(cudaStreamSynchronize(stream.get()), "uploading weights");
}

Buffer Context::upload(const Tensor& tensor, Holder holder) {
  Buffer buffer = memory.allocate(AllocationShape::of(tensor.type(), tensor.elements()), nullptr, holder);
  copy_to_device(tensor.buffer(), buffer);
  return buffer;
}

}  // namespace tickgraph::cuda
