#include <tickgraph/base/module.h>
#include <tickgraph/graph/onnx/proto/reader.h>

namespace tickgraph::onnx_import {
namespace {

Graph import_model(const Buffer& bytes, const std::optional<std::filesystem::path>& path,
                   const LoadOptions& options) {
  ExternalData external(path, options.copy_weights);
  external.budget().add_file(bytes.size);
  const SourceModel model = read_model(bytes, external);
  return lower_model(model, options, external.budget());
}

}  // namespace
}  // namespace tickgraph::onnx_import

const tickgraph::ModuleEntry* tickgraph_module() {
  using namespace tickgraph;
  static constexpr OnnxModule kFunctions{onnx_import::import_model, onnx_import::read_value};
  static const ModuleEntry entry{.functions = &kFunctions};
  return &entry;
}
