#include <tickgraph/base/clock.h>
#include <tickgraph/base/log.h>
#include <tickgraph/base/os/memory.h>
#include <tickgraph/runtime/api/internal/objects.h>

namespace tickgraph::api {
namespace {

static_assert(offsetof(tg_load_options, copy_weights) % alignof(tg_load_options) == 0);

LoadOptions to_load_options(const tg_load_options& given) {
  std::vector<OpObject> ops;
  for (tg_op* op : array(given.custom_ops, given.custom_op_count, "custom_ops"))
    ops.push_back(*pin<OpObject>(op));
  const auto find = [ops](const std::string& domain, const std::string& name,
                          const ForeignAttributes& attributes) -> std::optional<Op> {
    for (const OpObject& op : ops) {
      if (op.domain() == domain && op.name() == name) return op.instantiate(attributes);
    }
    return std::nullopt;
  };
  return {.verify_checksums = !given.skip_checksums, .custom_op = find, .copy_weights = given.copy_weights};
}

template <class Source>
tg_model* load(const Source& source, const tg_load_options* options) {
  const size_t bytes_before = os::resident_memory().private_bytes;
  const int64_t start_ns = steady_ns();
  auto model = std::make_shared<Model>(load_graph(source, to_load_options(read_struct(options))));
  const int64_t load_ns = steady_ns() - start_ns;
  std::string file;
  if constexpr (!std::same_as<Source, Buffer>) file = (source / "").parent_path().filename();
  log(LogLevel::Info, "loaded ", file.empty() ? "a model" : file, " with ", model->graph().origins.size(),
      " nodes in ", load_ns / 1000, " us");
  const size_t load_bytes = std::max(os::resident_memory().private_bytes, bytes_before) - bytes_before;
  return create<ModelObject>(std::move(model), load_ns, std::move(file), load_bytes);
}

tg_port to_port(const std::string& name, const DeclaredType& declared) {
  tg_port port{.name = name.c_str(),
               .type = static_cast<tg_type>(declared.type),
               .rank = -1,
               .sequence = declared.sequence,
               .optional = declared.optional};
  if (!declared.shape || declared.shape->size() > TG_MAX_RANK) return port;
  port.rank = 0;
  for (const DeclaredDim& dim : *declared.shape) {
    port.shape[port.rank] = dim.size;
    port.labels[port.rank++] = dim.label.c_str();
  }
  return port;
}

}  // namespace
}  // namespace tickgraph::api

using namespace tickgraph;
using namespace tickgraph::api;

tg_status tg_model_load(const char* path, const tg_load_options* options, tg_model** model) {
  return guarded([&] {
    tg_model*& result = cleared(model, "model");
    result = load(std::filesystem::path(required(path, "path")), options);
  });
}

tg_status tg_model_load_bytes(const void* bytes, size_t length, const tg_load_options* options,
                              tg_model** model) {
  return guarded([&] {
    tg_model*& result = cleared(model, "model");
    result = load(copy_of(bytes, length), options);
  });
}

tg_status tg_model_save(tg_model* model, const char* path) {
  return guarded([&] { save_graph(pin<ModelObject>(model)->model->graph(), required(path, "path")); });
}

tg_status tg_model_describe(tg_model* model, tg_model_info* info) {
  return guarded([&] {
    const auto object = pin<ModelObject>(model);
    const Graph& graph = object->model->graph();
    const ModelMetadata& metadata = graph.metadata;
    write_struct(info, "info",
                 {.name = graph.name.c_str(),
                  .input_count = graph.inputs.size(),
                  .output_count = graph.outputs.size(),
                  .node_count = graph.origins.size(),
                  .producer = metadata.producer.c_str(),
                  .producer_version = metadata.producer_version.c_str(),
                  .domain = metadata.domain.c_str(),
                  .description = metadata.description.c_str(),
                  .graph_description = metadata.graph_description.c_str(),
                  .version = metadata.version ? &*metadata.version : nullptr,
                  .property_count = metadata.properties.size()});
  });
}

tg_status tg_model_input(tg_model* model, size_t index, tg_port* port) {
  return guarded([&] {
    const auto object = pin<ModelObject>(model);
    const Graph& graph = object->model->graph();
    check_index(index, graph.inputs.size(), "input");
    const GraphInput& input = graph.inputs[index];
    tg_port found = to_port(input.name, graph.values[input.value].declared);
    found.has_default = input.default_value.defined();
    write_struct(port, "port", found);
  });
}

tg_status tg_model_output(tg_model* model, size_t index, tg_port* port) {
  return guarded([&] {
    const auto object = pin<ModelObject>(model);
    const Graph& graph = object->model->graph();
    check_index(index, graph.outputs.size(), "output");
    const GraphOutput& output = graph.outputs[index];
    write_struct(port, "port", to_port(output.name, graph.values[output.value].declared));
  });
}

tg_status tg_model_property(tg_model* model, size_t index, tg_string* key, tg_string* value) {
  return guarded([&] {
    const auto object = pin<ModelObject>(model);
    const Properties& properties = object->model->graph().metadata.properties;
    check_index(index, properties.size(), "property");
    const auto& [name, content] = properties[index];
    *required(key, "key") = lend_string(name);
    *required(value, "value") = lend_string(content);
  });
}

tg_status tg_model_map_keys(tg_model* model, size_t output, tg_value** keys) {
  return guarded([&] {
    tg_value*& result = cleared(keys, "keys");
    const auto object = pin<ModelObject>(model);
    const Graph& graph = object->model->graph();
    check_index(output, graph.outputs.size(), "output");
    // The caller may write to a value, and the model's own tensor may be a read-only mapping.
    if (const Tensor& stored = graph.outputs[output].map_keys; stored.defined())
      result = create<ValueObject>(stored.cloned());
  });
}

tg_status tg_model_release(tg_model* model) {
  return guarded([&] { release<ModelObject>(model); });
}
