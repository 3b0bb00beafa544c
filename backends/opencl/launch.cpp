#include <tickgraph/backends/opencl/launch.h>

namespace tickgraph::opencl {
namespace {

ContextHandle retained(cl_context context) {
  check(clRetainContext(context), "clRetainContext");
  return ContextHandle(context);
}

}  // namespace

Launch::Launch(KernelRef kernel, size_t thread_blocks, size_t threads, std::vector<Argument> arguments)
    : kernel(std::move(kernel)),
      thread_blocks(thread_blocks),
      threads(threads),
      arguments(std::move(arguments)) {
  for (const Argument& argument : this->arguments) {
    const auto* location = std::get_if<Location>(&argument);
    if (location != nullptr && location->weight != nullptr) weights.push_back(location->weight);
  }
}

DeviceState::DeviceState(DeviceTraits device, const BackendOptions& options)
    : traits(std::move(device)),
      options(options),
      context(retained(context_of(traits))),
      allocator(device_resource(traits), options.memory_limit),
      builder(traits, options.cache_folder),
      uploads(traits, allocator),
      residency(allocator, {.upload = [this](const Buffer& from,
                                             const Buffer& to) { uploads.copy(from, to, from.size); },
                            .stream = uploads.stream(),
                            .demotes = options.memory_limit.has_value()}) {}

Location Constants::locate(const Plan& plan, const View& view) {
  const Placement placement = plan.place(view);
  if (placement.slot != kNone) return {placement.slot, nullptr, placement.byte_offset};
  Location& whole = located_[view.buffer];
  const Tensor& constant = plan.program->buffers[view.buffer].constant;
  if (whole.weight == nullptr) whole = derived("as it is", {constant}, [&] { return constant; });
  return {kNone, whole.weight, placement.byte_offset};
}

Location Constants::derived(const std::string& recipe, std::vector<Tensor> sources,
                            const std::function<Tensor()>& make) {
  held_.push_back(
      cache_.get<std::shared_ptr<Residency::Weight>>("opencl weight, " + recipe, std::move(sources), [&] {
        const Tensor tensor = make();
        return device_.residency.add(tensor.buffer().view(0, tensor.bytes()));
      }));
  return {.weight = held_.back()->get()};
}

}  // namespace tickgraph::opencl
