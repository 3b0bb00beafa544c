#include <bit>
#include <cmath>

#include <tickgraph/backends/gpu/ordinary_kernel.h>
#include <tickgraph/backends/gpu/persistent_kernel.h>
#include <tickgraph/backends/opencl/executor.h>
#include <tickgraph/backends/opencl/program.h>
#include <tickgraph/base/stop.h>

namespace tickgraph::opencl {
namespace {

/// A persistent kernel is built for fixed sizes. A loop whose sizes keep changing goes back to the host.
constexpr size_t kMostVariantsOfALoop = 4;
/// A step that would take one processor longer than this is better spread over all, by a launch of its own.
constexpr double kPersistentStepNs = 20000;

gpu::Target target_of(const DeviceTraits& device) {
  // A CPU runs a group's work-items one after another, so large groups only add idle turns.
  const size_t threads =
      std::bit_floor(std::min<size_t>(device.largest_work_group, device.is_cpu ? 16 : 256));
  const size_t local_bytes = std::min<size_t>(device.local_bytes, size_t{48} << 10);
  return {.dialect = gpu::Dialect::OpenCl,
          .max_threads = static_cast<int>(threads),
          .processors = static_cast<int>(device.compute_units),
          // The rest is for reductions and for the driver.
          .shared_bytes = local_bytes - local_bytes / 4};
}

/// A CPU's driver runs a work-group on one core, and rewrites the code between barriers as loops over the
/// work-items. PoCL 3.1 does that wrongly where paths with different barriers meet: given an early return, it
/// drops the stores after the last barrier. One work-item needs no barrier, and has the same one core.
gpu::Target persistent_target_of(const DeviceTraits& device) {
  gpu::Target target = target_of(device);
  if (device.is_cpu) target.max_threads = 1;
  return target;
}

/// A kernel that only moves Float64 values moves their bits just as well.
Kernel without_doubles(Kernel kernel) {
  for (Expr& expr : kernel.exprs) {
    if (expr.type != DataType::Float64) continue;
    expr.type = DataType::Int64;
    expr.integer = std::bit_cast<int64_t>(expr.real);
  }
  return kernel;
}

std::string node_of(const Program& program, StepId step) {
  const std::vector<NodeId>& nodes = program.steps[step].nodes;
  return nodes.empty() ? text("step ", step) : describe_node(*program.graph, nodes.front());
}

template <class Generated>
struct Built {
  Generated generated;
  KernelRef kernel;
};

struct CompiledStep {
  /// With 32-bit indices, and with 64-bit ones once a plan has needed them.
  Built<gpu::OrdinaryKernel> narrow;
  Built<gpu::OrdinaryKernel> wide;
  std::vector<Built<gpu::PersistentKernel>> persistent;
  PackedWeights packed_weights;
};

class CompiledProgram final : public DeviceProgram {
 public:
  CompiledProgram(const Program& program, DeviceState& device, Contractions& contractions,
                  ConstantCache& cache)
      : program_(program),
        device_(device),
        contractions_(contractions),
        constants_(device, cache),
        target_(target_of(device.traits)),
        steps_(program.steps.size()) {
    for (StepId id = 0; id < std::ssize(steps_); ++id) {
      poll_stop();
      const Work& work = program.steps[id].work;
      if (const auto* kernel = std::get_if<Kernel>(&work))
        steps_[id].narrow.generated = generate(*kernel, false);
      if (const auto* matmul = std::get_if<MatMulStep>(&work))
        steps_[id].packed_weights = Contractions::pack(program, *matmul, constants_);
      if (const auto* convolution = std::get_if<ConvStep>(&work))
        steps_[id].packed_weights = Contractions::pack(program, *convolution, constants_);
    }
    build_together();
  }

  std::unique_ptr<DevicePlan> bind(const Plan& plan) override {
    std::vector<BoundStep> bound(steps_.size());
    StepId persistent_until = kNone;
    for (StepId id = 0; id < std::ssize(steps_); ++id) {
      const Work& work = program_.steps[id].work;
      const PackedWeights& packed = steps_[id].packed_weights;
      if (const auto* kernel = std::get_if<Kernel>(&work)) {
        bound[id] = bind_kernel(plan, id, *kernel);
      } else if (const auto* matmul = std::get_if<MatMulStep>(&work)) {
        bound[id] = contractions_.bind(plan, *matmul, packed, constants_);
      } else if (const auto* convolution = std::get_if<ConvStep>(&work)) {
        bound[id] = contractions_.bind(plan, *convolution, packed, constants_);
      } else if (std::holds_alternative<LoopStep>(work) && id > persistent_until &&
                 should_persist(plan, id)) {
        bound[id] = bind_persistent(plan, id);
        if (!bound[id].launches.empty()) persistent_until = gpu::last_nested_step(program_, id);
      }
    }
    return make_plan(plan, std::move(bound), device_.residency);
  }

 private:
  gpu::OrdinaryKernel generate(const Kernel& kernel, bool wide) const {
    return gpu::generate_kernel(device_.traits.has_fp64 ? kernel : without_doubles(kernel), target_, wide);
  }

  template <class Generated>
  Built<Generated> build_alone(StepId id, Generated generated) {
    const std::string source = gpu::prelude(target_.dialect) + generated.source;
    KernelRef kernel =
        with_context([&] { return node_of(program_, id); },
                     [&] { return device_.builder.build(source, {&generated.name, 1}).front(); });
    return {std::move(generated), std::move(kernel)};
  }

  /// As one unit, since each start of a compiler costs more than a small kernel does.
  void build_together() {
    std::string source = gpu::prelude(target_.dialect);
    std::vector<std::string> names;
    std::unordered_map<std::string, size_t> positions;
    for (const CompiledStep& step : steps_) {
      const gpu::OrdinaryKernel& kernel = step.narrow.generated;
      if (kernel.name.empty() || !positions.emplace(kernel.name, names.size()).second) continue;
      names.push_back(kernel.name);
      source += kernel.source;
    }
    if (names.empty()) return;
    try {
      const std::vector<KernelRef> kernels = device_.builder.build(source, names);
      for (CompiledStep& step : steps_) {
        if (!step.narrow.generated.name.empty())
          step.narrow.kernel = kernels[positions[step.narrow.generated.name]];
      }
    } catch (const Error&) {
      // One at a time, the kernel at fault names its node.
      for (StepId id = 0; id < std::ssize(steps_); ++id) {
        Built<gpu::OrdinaryKernel>& built = steps_[id].narrow;
        if (!built.generated.name.empty()) built = build_alone(id, built.generated);
      }
    }
  }

  std::vector<Argument> locate_all(const Plan& plan, std::span<const BufferId> buffers) {
    std::vector<Argument> arguments;
    for (const BufferId buffer : buffers) arguments.emplace_back(constants_.locate(plan, {buffer}));
    return arguments;
  }

  BoundStep bind_kernel(const Plan& plan, StepId id, const Kernel& kernel) {
    const bool wide = gpu::needs_wide_indices(program_, kernel, plan.sizes);
    if (wide && !steps_[id].wide.kernel) steps_[id].wide = build_alone(id, generate(kernel, true));
    const auto& [generated, built] = wide ? steps_[id].wide : steps_[id].narrow;
    std::vector<Argument> arguments = locate_all(plan, generated.buffers);
    for (const Dim& dim : generated.dims) arguments.push_back(by_value(plan.sizes(dim)));
    const bool can_fail = kernel.can_fail();
    arguments.insert(arguments.end(), {can_fail ? RunMemory::Status : RunMemory::None, by_value(id)});
    return {.launches = {{built, static_cast<size_t>(generated.thread_blocks(kernel, plan.sizes)),
                          static_cast<size_t>(generated.mapping.threads), std::move(arguments)}},
            .description = generated.description(),
            .reports = can_fail};
  }

  bool should_persist(const Plan& plan, StepId loop) const {
    // A loop on the device must be stoppable, and its text names doubles wherever the program has them.
    if (!StopWord::works_on(device_.traits) || !device_.traits.has_fp64) return false;
    const BackendOptions& options = device_.options;
    if (options.control == ControlMode::PersistentKernel) return gpu::can_persist(plan, loop, HUGE_VAL);
    // It needs all its weights at once, which a limit may not allow.
    return options.control != ControlMode::Host && !options.memory_limit &&
           gpu::can_persist(plan, loop, kPersistentStepNs);
  }

  /// With no launches if the loop stays with the host after all.
  BoundStep bind_persistent(const Plan& plan, StepId id) {
    auto& variants = steps_[id].persistent;
    auto found =
        std::ranges::find_if(variants, [&](const auto& each) { return each.generated.serves(plan.sizes); });
    if (found == variants.end()) {
      if (variants.size() == kMostVariantsOfALoop) return {};
      gpu::PersistentKernel generated =
          gpu::generate_persistent_kernel(plan, {&id, 1}, persistent_target_of(device_.traits));
      if ((2 * generated.buffers.size() + 3) * sizeof(cl_ulong) > device_.traits.argument_bytes) return {};
      found = variants.insert(found, build_alone(id, std::move(generated)));
    }
    std::vector<Argument> arguments = locate_all(plan, found->generated.buffers);
    arguments.insert(arguments.end(), {RunMemory::Status, RunMemory::None, RunMemory::StopWord});
    return {
        .launches = {{found->kernel, 1, static_cast<size_t>(found->generated.threads), std::move(arguments)}},
        .description = found->generated.description(),
        .reports = true};
  }

  const Program& program_;
  DeviceState& device_;
  Contractions& contractions_;
  Constants constants_;
  const gpu::Target target_;
  std::vector<CompiledStep> steps_;
};

}  // namespace

std::unique_ptr<DeviceProgram> compile_program(const Program& program, DeviceState& device,
                                               Contractions& contractions, ConstantCache& constants) {
  return std::make_unique<CompiledProgram>(program, device, contractions, constants);
}

}  // namespace tickgraph::opencl
