#include <tickgraph/base/text.h>
#include <tickgraph/graph/file.h>
#include <tickgraph/program/constant_cache.h>

namespace tickgraph {
namespace {

/// Small constants are made afresh by each compilation, so they are known by content, not by address.
constexpr size_t kKeyedByContentBytes = 4096;

struct Entry {
  std::shared_ptr<const void> result;
  /// Held so that their addresses, which are part of the key, are not reused.
  std::vector<Tensor> sources;
};

}  // namespace

Tensor ConstantCache::tensor(const std::string& recipe, std::vector<Tensor> sources,
                             const std::function<Tensor()>& make) {
  const std::shared_ptr<const Tensor> held = get<Tensor>(recipe, std::move(sources), make);
  Buffer buffer = held->buffer();
  buffer.owner = std::const_pointer_cast<Tensor>(held);
  return {held->type(), held->shape(), std::move(buffer)};
}

std::shared_ptr<const void> ConstantCache::find_or_make(
    std::string key, std::vector<Tensor> sources, const std::function<std::shared_ptr<const void>()>& make) {
  for (Tensor& source : sources) {
    key += text('|', source);
    if (source.bytes() > kKeyedByContentBytes) {
      key += text('@', reinterpret_cast<uintptr_t>(source.data()));
    } else if (source.bytes() > 0) {
      key.append(source.data<char>(), source.bytes());
      source = {};
    }
  }
  const std::scoped_lock lock(mutex_);
  if (auto result = entries_[key].lock()) return result;

  const auto entry = std::make_shared<Entry>(make(), std::move(sources));
  for (const Tensor& source : entry->sources) release_pages(source.buffer());
  std::shared_ptr<const void> result(entry, entry->result.get());
  entries_[key] = result;
  if (entries_.size() >= sweep_at_) {
    std::erase_if(entries_, [](const auto& item) { return item.second.expired(); });
    sweep_at_ = 2 * entries_.size() + 64;
  }
  return result;
}

}  // namespace tickgraph
