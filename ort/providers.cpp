#include "options.h"

struct OrtCUDAProviderOptionsV2 {
  OrtCUDAProviderOptions basic;
  bool uses_tf32 = false;
};

namespace tickgraph::ort {
namespace {

/// The list is never freed. Without CUDA it starts at the second.
const char* provider_names[] = {"CUDAExecutionProvider", "CPUExecutionProvider"};

bool has_cuda() {
  return std::ranges::any_of(devices(), [](const DeviceInfo& device) {
    return device.available && device.name.starts_with("cuda");
  });
}

void use_cuda(OrtSessionOptions& options, const OrtCUDAProviderOptionsV2& cuda) {
  if (!has_cuda()) throw Error(TG_DEVICE_ERROR, "there is no CUDA device: `tickgraph devices` says why");
  const OrtCUDAProviderOptions& basic = cuda.basic;
  SessionOptions& session = options.session;
  session.device = "cuda:" + std::to_string(basic.device_id);
  session.memory_limit = basic.gpu_mem_limit > INT64_MAX / 2 ? 0 : basic.gpu_mem_limit;
  session.stream = basic.has_user_compute_stream != 0 ? basic.user_compute_stream : nullptr;
  session.precision = cuda.uses_tf32 ? TG_PRECISION_TF32 : TG_PRECISION_FP32;
}

void use_stream(OrtCUDAProviderOptionsV2& cuda, void* stream) {
  cuda.basic.has_user_compute_stream = 1;
  cuda.basic.user_compute_stream = stream;
}

/// Other keys only tune ONNX Runtime.
void update(OrtCUDAProviderOptionsV2& cuda, const char* const* keys, const char* const* values,
            size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const std::string key = given(array(keys, count)[i]);
    const std::string value = given(array(values, count)[i]);
    if (key == "device_id") cuda.basic.device_id = std::stoi(value);
    if (key == "gpu_mem_limit") cuda.basic.gpu_mem_limit = std::stoull(value);
    if (key == "use_tf32") cuda.uses_tf32 = value == "1" || value == "True";
    if (key == "user_compute_stream") use_stream(cuda, reinterpret_cast<void*>(std::stoull(value)));
  }
}

}  // namespace

void add_providers(OrtApi& api) {
  using Cuda = OrtCUDAProviderOptionsV2;
  set(api.GetAvailableProviders, [](char**& names, int& count) {
    count = has_cuda() ? 2 : 1;
    names = const_cast<char**>(std::end(provider_names) - count);
  });
  accept(api.ReleaseAvailableProviders);
  set(api.GetEpDevices, [](const OrtEnv*, const OrtEpDevice* const*& plugins, size_t& count) {
    plugins = nullptr;
    count = 0;
  });
  set(api.SessionOptionsAppendExecutionProvider,
      [](OrtSessionOptions*, const std::string& name, const char* const*, const char* const*, size_t) {
        if (name != "CPU" && name != provider_names[1]) not_implemented("the execution provider " + name);
      });
  set(api.SessionOptionsAppendExecutionProvider_CUDA,
      [](OrtSessionOptions& options, const OrtCUDAProviderOptions& cuda) { use_cuda(options, {cuda}); });
  set(api.SessionOptionsAppendExecutionProvider_CUDA_V2, [](auto... arguments) { use_cuda(arguments...); });
  set(api.CreateCUDAProviderOptions, [](Cuda*& out) { out = new Cuda; });
  set(api.UpdateCUDAProviderOptions, [](auto... arguments) { update(arguments...); });
  set(api.UpdateCUDAProviderOptionsWithValue, [](Cuda& cuda, const std::string& key, void* value) {
    if (key == "user_compute_stream") use_stream(cuda, value);
  });
  set_releases(api.ReleaseCUDAProviderOptions);
}

}  // namespace tickgraph::ort
