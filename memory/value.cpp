#include <tickgraph/base/error.h>
#include <tickgraph/memory/value.h>

namespace tickgraph {

Sequence::Sequence(std::vector<Tensor> items)
    : items_(std::make_shared<std::vector<Tensor>>(std::move(items))), size_(items_->size()) {}

void Sequence::push_back(Tensor item) {
  // Shorter copies never look past their own length, so the longest may grow the storage in place.
  if (!items_ || items_->size() != size_) unshare();
  items_->push_back(std::move(item));
  ++size_;
}

void Sequence::set(size_t index, Tensor item) {
  while (size_ < index) push_back({});
  if (index == size_) return push_back(std::move(item));
  if (items_.use_count() > 1) unshare();
  (*items_)[index] = std::move(item);
}

void Sequence::unshare() {
  const std::span<const Tensor> own = items();
  items_ = std::make_shared<std::vector<Tensor>>(own.begin(), own.end());
}

void Value::fail_expecting(const char* expected) const {
  fail(ErrorCode::RunFailed, "expected ", expected, ", got ", *this);
}

std::string to_string(const Value& value) {
  if (value.is_tensor()) return to_string(value.tensor());
  return value.is_sequence() ? text("a sequence of ", value.sequence().size()) : "an empty optional";
}

}  // namespace tickgraph
