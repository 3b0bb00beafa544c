#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include <tickgraph/base/mutex.h>
#include <tickgraph/memory/allocator/allocator.h>

namespace tickgraph {

/// Shares what is derived from constants (folded, packed or uploaded weights) between all the programs
/// and plans of a model, so that a new shape repeats none of that work. An entry lasts while somebody
/// holds its result. Thread-safe, and `make` may use the cache itself.
class ConstantCache {
 public:
  explicit ConstantCache(Allocator allocator = Allocator(host_resource()))
      : allocator_(std::move(allocator)) {}

  /// Host memory for what `make` gives, so that it counts towards the session's limit.
  Allocator& allocator() { return allocator_; }
  Tensor allocate(DataType type, const Shape& shape) {
    return allocator_.tensor(type, shape, nullptr, {"folded constants"});
  }

  /// `recipe` must say everything but the sources that the result depends on, its type T included.
  template <class T>
  std::shared_ptr<const T> get(const std::string& recipe, std::vector<Tensor> sources,
                               const std::function<T()>& make) {
    return std::static_pointer_cast<const T>(find_or_make(recipe, std::move(sources), [&] {
      return std::shared_ptr<const void>(std::make_shared<T>(make()));
    }));
  }
  /// The same for a tensor, which holds its own entry.
  Tensor tensor(const std::string& recipe, std::vector<Tensor> sources, const std::function<Tensor()>& make);

 private:
  std::shared_ptr<const void> find_or_make(std::string key, std::vector<Tensor> sources,
                                           const std::function<std::shared_ptr<const void>()>& make);

  Allocator allocator_;
  Mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const void>> entries_;
  size_t sweep_at_ = 64;
};

}  // namespace tickgraph
