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
  /// Where to keep bytes that the model's own file held. A large model's go to scratch files, so that a
  /// packed weight is not resident twice. They cannot be mapped where they lay, since ONNX aligns nothing.
  Buffer keep(const Buffer& payload);
  /// What the model may still unfold to. Each file that is opened here adds to it.
  ImportBudget& budget() { return budget_; }

 private:
  std::filesystem::path locate(const std::string& location) const;
  const Buffer& open(const std::string& location);

  std::optional<std::filesystem::path> model_;
  bool copies_;
  size_t kept_bytes_ = 0;
  /// By location.
  std::map<std::string, Buffer> files_;
  ImportBudget budget_;
};

}  // namespace tickgraph::onnx_import
