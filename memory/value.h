#pragma once

#include <memory>
#include <span>
#include <variant>
#include <vector>

#include <tickgraph/memory/tensor.h>

namespace tickgraph {

/// A list of tensors with value semantics. Copies share storage, and appending to the longest copy takes
/// constant time. Copies that share storage must stay on one thread; `Sequence(vector)` shares nothing.
class Sequence {
 public:
  Sequence() = default;
  explicit Sequence(std::vector<Tensor> items);

  size_t size() const { return size_; }
  /// Valid until this sequence or a copy of it changes.
  std::span<const Tensor> items() const { return {items_ ? items_->data() : nullptr, size_}; }
  void push_back(Tensor item);
  /// Past the end, grows the list with undefined tensors.
  void set(size_t index, Tensor item);

 private:
  void unshare();

  std::shared_ptr<std::vector<Tensor>> items_;
  size_t size_ = 0;
};

/// What flows along an edge: a tensor, a sequence or nothing. A full optional is just its content.
class Value {
 public:
  Value() = default;
  Value(Tensor tensor) : content_(std::move(tensor)) {}
  Value(Sequence sequence) : content_(std::move(sequence)) {}

  bool is_none() const { return content_.index() == 0; }
  bool is_tensor() const { return content_.index() == 1; }
  bool is_sequence() const { return content_.index() == 2; }

  /// These throw RunFailed, saying what the value is instead.
  const Tensor& tensor() const {
    if (!is_tensor()) fail_expecting("a tensor");
    return *std::get_if<Tensor>(&content_);
  }
  const Sequence& sequence() const {
    if (!is_sequence()) fail_expecting("a sequence");
    return *std::get_if<Sequence>(&content_);
  }

 private:
  [[noreturn]] void fail_expecting(const char* expected) const;

  std::variant<std::monostate, Tensor, Sequence> content_;
};

std::string to_string(const Value& value);

}  // namespace tickgraph
