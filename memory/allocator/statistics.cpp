#include <map>
#include <tuple>

#include <tickgraph/base/text.h>
#include <tickgraph/memory/allocator/allocator.h>

namespace tickgraph {
namespace {

template <class Key, class Usage>
std::vector<Usage> largest_first(const std::map<Key, Usage>& groups) {
  std::vector<Usage> result;
  result.reserve(groups.size());
  for (const auto& [key, usage] : groups) result.push_back(usage);
  std::ranges::stable_sort(result, std::greater(), &Usage::bytes);
  return result;
}

}  // namespace

std::string to_string(const Holder& holder) {
  return holder.node < 0 ? holder.role : text(holder.role, " of node ", holder.node);
}

std::vector<ShapeUsage> MemoryStatistics::by_shape() const {
  std::map<std::tuple<size_t, size_t, DataType>, ShapeUsage> groups;
  for (const AllocationInfo& info : allocations) {
    ShapeUsage& usage = groups[{info.shape.length, info.shape.element_size, info.shape.type}];
    usage.shape = info.shape;
    ++(info.status == AllocationStatus::Deallocated ? usage.cached_buffers : usage.live_buffers);
    usage.bytes += info.bytes;
    usage.uses += info.uses;
  }
  return largest_first(groups);
}

std::vector<HolderUsage> MemoryStatistics::by_holder() const {
  std::map<std::pair<std::string_view, int32_t>, HolderUsage> groups;
  for (const AllocationInfo& info : allocations) {
    if (info.status == AllocationStatus::Deallocated) continue;
    HolderUsage& usage = groups[{info.holder.role, info.holder.node}];
    usage.holder = info.holder;
    ++usage.buffers;
    usage.bytes += info.bytes;
  }
  return largest_first(groups);
}

}  // namespace tickgraph
