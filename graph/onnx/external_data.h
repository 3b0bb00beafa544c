#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include <tickgraph/graph/import_budget.h>

namespace tickgraph::onnx_import {

/// The files beside a model that hold its weights. Each is mapped, or copied, once.
class ExternalData {
 public:
  using Entries = std::map<std::string, std::string>;

  /// Without the model's path, every read is an error.
  explicit ExternalData(std::optional<std::filesystem::path> model = {}, bool copies = false)
      : model_(std::move(model)), copies_(copies) {}

  /// The `size` bytes that a tensor's `external_data` entries point to.
  Buffer read(const Entries& entries, size_t size);
  /// What the model may still unfold to. Each file that is opened here adds to it.
  ImportBudget& budget() { return budget_; }

 private:
  std::filesystem::path locate(const std::string& location) const;
  const Buffer& open(const std::string& location);

  std::optional<std::filesystem::path> model_;
  bool copies_;
  /// By location.
  std::map<std::string, Buffer> files_;
  ImportBudget budget_;
};

}  // namespace tickgraph::onnx_import
