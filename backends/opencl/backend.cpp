#include <tickgraph/backends/opencl/backend.h>
#include <tickgraph/backends/opencl/program.h>

namespace tickgraph::opencl {
namespace {

class OpenClBackend final : public Backend {
 public:
  OpenClBackend(const DeviceTraits& traits, const BackendOptions& options)
      : device_(traits, options), contractions_(device_) {}

  bool takes(const Program& program, const Work& work) const override {
    return device_takes(device_.traits, program, work);
  }

  bool wants_joined_matmuls() const override { return true; }

  std::unique_ptr<DeviceProgram> compile(const Program& program, ConstantCache& constants) override {
    return compile_program(program, device_, contractions_, constants);
  }

  std::unique_ptr<Queue> create_queue(Stream stream) override {
    return std::make_unique<CommandQueue>(device_.traits, device_.allocator,
                                          static_cast<cl_command_queue>(stream));
  }

  Allocator& allocator() override { return device_.allocator; }

 private:
  DeviceState device_;
  Contractions contractions_;
};

}  // namespace

bool device_takes(const DeviceTraits& device, const Program& program, const Work& work) {
  if (const auto* matmul = std::get_if<MatMulStep>(&work))
    return Contractions::takes(device, program, *matmul);
  if (const auto* convolution = std::get_if<ConvStep>(&work))
    return Contractions::takes(device, program, *convolution);
  const auto* kernel = std::get_if<Kernel>(&work);
  return kernel != nullptr &&
         (device.has_fp64 || std::ranges::count(kernel->exprs, DataType::Float64, &Expr::type) == 0);
}

std::unique_ptr<Backend> create_backend(const DeviceTraits& device, const BackendOptions& options) {
  return std::make_unique<OpenClBackend>(device, options);
}

}  // namespace tickgraph::opencl
