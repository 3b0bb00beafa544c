#pragma once

#include <map>
#include <memory>
#include <optional>

#include <tickgraph/runtime/api/custom_op.hpp>

namespace tickgraph {
inline namespace v1 {

struct LoadOptions {
  bool verify_checksums = true;
  std::vector<CustomOp> custom_ops = {};
  /// Reads files into memory instead of mapping them, so that they may be overwritten afterwards.
  bool copy_weights = false;
};

/// An input or output, as the model declares it.
struct Port {
  std::string name;
  tg_type type = TG_UNDEFINED;
  /// Nothing if even the rank is unknown. -1 is a dynamic size.
  std::optional<Sizes> shape = {};
  /// The names of the axes, or empty strings. They are hints.
  std::vector<std::string> labels = {};
  bool sequence = false;
  bool optional = false;
  bool has_default = false;
};

/// What a model says of itself. Text that it leaves out is empty.
struct Metadata {
  std::string name;
  std::string producer;
  std::string producer_version;
  std::string domain;
  std::string description;
  std::string graph_description;
  std::optional<int64_t> version = {};
  std::map<std::string, std::string> properties = {};
};

/// A verified graph, and the weights and plans that its sessions share. Thread-safe; copies are one model.
class Model {
 public:
  /// Takes over a C handle.
  explicit Model(tg_model* handle) : handle_(handle, tg_model_release) {}

  /// Reads a `.tg`, ONNX or SameDiff file, or an exported decoder's folder.
  static Model load(const std::string& path, const LoadOptions& options = {}) {
    return load_with(tg_model_load, options, path.c_str());
  }
  static Model from_bytes(const void* bytes, size_t length, const LoadOptions& options = {}) {
    return load_with(tg_model_load_bytes, options, bytes, length);
  }
  /// Writes a `.tg` file, atomically.
  void save(const std::string& path) const { check(tg_model_save(handle(), path.c_str())); }

  std::string name() const { return info().name; }
  size_t node_count() const { return info().node_count; }
  std::vector<Port> inputs() const { return ports(tg_model_input, info().input_count); }
  std::vector<Port> outputs() const { return ports(tg_model_output, info().output_count); }
  Metadata metadata() const {
    const tg_model_info raw = info();
    Metadata found{raw.name,   raw.producer,    raw.producer_version,
                   raw.domain, raw.description, raw.graph_description};
    if (raw.version != nullptr) found.version = *raw.version;
    for (size_t i = 0; i < raw.property_count; ++i) {
      tg_string key{};
      tg_string value{};
      check(tg_model_property(handle(), i, &key, &value));
      found.properties[{key.data, key.length}].assign(value.data, value.length);
    }
    return found;
  }
  /// The keys of an output's columns, if the model calls each of its rows a map. Otherwise an empty Value.
  Value map_keys(size_t output) const {
    tg_value* keys = nullptr;
    check(tg_model_map_keys(handle(), output, &keys));
    return Value(keys);
  }
  tg_model* handle() const noexcept { return handle_.get(); }

 private:
  template <class Load, class... Source>
  static Model load_with(Load load, const LoadOptions& options, Source... source) {
    std::vector<tg_op*> ops;
    ops.reserve(options.custom_ops.size());
    for (const CustomOp& op : options.custom_ops) ops.push_back(op.handle());
    auto raw = TG_INIT(tg_load_options);
    raw.custom_ops = ops.data();
    raw.custom_op_count = ops.size();
    raw.skip_checksums = !options.verify_checksums;
    raw.copy_weights = options.copy_weights;
    tg_model* model = nullptr;
    check(load(source..., &raw, &model));
    return Model(model);
  }

  tg_model_info info() const {
    auto info = TG_INIT(tg_model_info);
    check(tg_model_describe(handle(), &info));
    return info;
  }

  std::vector<Port> ports(tg_status (*describe)(tg_model*, size_t, tg_port*), size_t count) const {
    std::vector<Port> ports(count);
    for (size_t i = 0; i < count; ++i) {
      auto raw = TG_INIT(tg_port);
      check(describe(handle(), i, &raw));
      ports[i] = {raw.name, raw.type, {}, {}, raw.sequence, raw.optional, raw.has_default};
      if (raw.rank < 0) continue;
      ports[i].shape.emplace(raw.shape, raw.shape + raw.rank);
      ports[i].labels.assign(raw.labels, raw.labels + raw.rank);
    }
    return ports;
  }

  std::shared_ptr<tg_model> handle_;
};

}  // namespace v1
}  // namespace tickgraph
