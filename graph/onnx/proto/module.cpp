#include <tickgraph/base/module.h>
#include <tickgraph/base/os/memory.h>
#include <tickgraph/graph/file.h>
#include <tickgraph/graph/onnx/proto/reader.h>

namespace tickgraph::onnx_import {
namespace {

Graph import_model(const Buffer& bytes, const std::optional<std::filesystem::path>& path,
                   const LoadOptions& options) {
  ExternalData external(path, options.copy_weights);
  external.budget().add_file(bytes.size);
  const auto lower = [&](const SourceModel& model) { return lower_model(model, options, external.budget()); };
  Graph graph = lower(read_model(bytes, external));
  // Weights that were moved or repacked leave their size in malloc's hands.
  if (bytes.size > kReadingStride) os::trim_heap();
  return graph;
}

}  // namespace
}  // namespace tickgraph::onnx_import

const tickgraph::ModuleEntry* tickgraph_module() {
  using namespace tickgraph;
  static constexpr OnnxModule kFunctions{onnx_import::import_model, onnx_import::read_value};
  static const ModuleEntry entry{.functions = &kFunctions};
  return &entry;
}
