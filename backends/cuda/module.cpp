#include <tickgraph/backends/cuda/adapt.h>
#include <tickgraph/backends/cuda/contractions/attention_step.h>
#include <tickgraph/backends/cuda/execution/queue.h>
#include <tickgraph/backends/cuda/megakernel/selection.h>
#include <tickgraph/backends/cuda/program.h>
#include <tickgraph/base/module.h>

namespace tickgraph::cuda {
namespace {

bool cuda_takes(const Program& program, const Work& work) {
  return std::holds_alternative<Kernel>(work) || is_large_contraction(program, work);
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const BackendOptions& options) : context_(std::make_unique<Context>(options)) {}
  ~CudaBackend() override {
    const DeviceScope scope(context_->device);
    context_.reset();
  }

  bool takes(const Program& program, const Work& work) const override {
    return cuda_takes(program, work) || is_tiled_attention(program, work, context_->traits) ||
           is_for_megakernel(program, work, context_->options, context_->traits);
  }
  bool takes_run_time_sizes(const Work& work) const override { return has_run_time_form(work); }

  /// Under a limit, all the weights of one step must fit together.
  bool wants_joined_matmuls() const override { return !context_->options.memory_limit; }

  void adapt(Program& program, ConstantCache& constants) const override {
    adapt_program(program, context_->options, constants);
  }

  std::unique_ptr<DeviceProgram> compile(const Program& program, ConstantCache& constants) override {
    const DeviceScope scope(context_->device);
    return std::make_unique<CudaProgram>(*context_, program, constants);
  }

  std::unique_ptr<Queue> create_queue(Stream stream) override {
    const DeviceScope scope(context_->device);
    return std::make_unique<CudaQueue>(*context_, static_cast<cudaStream_t>(stream));
  }

  Allocator& allocator() override { return context_->memory; }
  size_t alignment() const override { return kDeviceAlignment; }

 private:
  std::unique_ptr<Context> context_;
};

std::vector<DeviceInfo> list_cuda_devices() {
  std::vector<DeviceInfo> devices;
  for (int index = 0, count = device_count(); index < count; ++index) {
    const cudaDeviceProp properties = device_properties(index);
    devices.push_back({.device = {DeviceKind::Cuda, index},
                       .description = text(static_cast<const char*>(properties.name), ", compute capability ",
                                           properties.major, '.', properties.minor),
                       .memory_bytes = properties.totalGlobalMem});
  }
  return devices;
}

std::unique_ptr<Backend> create(const BackendOptions& options) {
  const int count = device_count();
  if (options.device.index >= count) fail(ErrorCode::Device, "there is no such device: CUDA sees ", count);
  const DeviceScope scope(options.device.index);
  return std::make_unique<CudaBackend>(options);
}

}  // namespace
}  // namespace tickgraph::cuda

const tickgraph::ModuleEntry* tickgraph_module() {
  static const tickgraph::BackendModule functions{tickgraph::cuda::list_cuda_devices, tickgraph::cuda::create,
                                                  tickgraph::cuda::cuda_takes};
  static const tickgraph::ModuleEntry entry{.functions = &functions};
  return &entry;
}
