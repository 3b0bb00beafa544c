// Each layer of a decoder works out the same positions, rotations and masks. This keeps the first of them.

#include <map>
#include <numeric>
#include <unordered_map>

#include <tickgraph/compiler/passes/passes.h>
#include <tickgraph/program/kernel/simplify.h>

namespace tickgraph {
namespace {

/// A shared result lives until its last reader, so a large one is made again instead.
constexpr int64_t kMostSharedBytes = 64 << 10;
/// Kernels that read the same buffers are compared with this many of the latest.
constexpr size_t kMostCandidates = 16;

class ResultSharer {
 public:
  explicit ResultSharer(Emitter& emit)
      : emit_(emit), uses_(emit), buffers_(emit.program().buffers), kept_as_(buffers_.size()) {
    std::iota(kept_as_.begin(), kept_as_.end(), 0);
  }

  void share_in(BlockId block) {
    std::vector<Step>& steps = emit_.block(block).steps;
    std::vector<bool> dropped(steps.size());
    std::unordered_map<BufferId, int32_t> writes_so_far;
    std::map<Reads, std::vector<size_t>> readers;
    for (size_t at = 0; at < steps.size(); ++at) {
      Step& step = steps[at];
      for_each_address(step.work, [&](BufferId& buffer, Dim&, bool) { buffer = kept_as_[buffer]; });
      for (const BlockId inner : blocks_of(step.work)) share_in(inner);
      const Effects effects = effects_of(emit_, step.work);
      if (const auto* kernel = std::get_if<Kernel>(&step.work); kernel != nullptr && can_share(*kernel)) {
        Reads reads;
        for (const BufferId buffer : effects.buffers_read())
          reads.emplace_back(buffer, writes_so_far[buffer]);
        dropped[at] = share(steps, readers[reads], at);
      }
      for (const BufferId buffer : effects.buffers_written()) ++writes_so_far[buffer];
    }
    drop_steps(steps, dropped);
  }

 private:
  /// Each buffer, and how many earlier steps of the block wrote it.
  using Reads = std::vector<std::pair<BufferId, int32_t>>;

  bool can_share(const Kernel& kernel) const {
    return std::ranges::all_of(kernel.stores, [&](const Store& store) {
      const ProgramBuffer& buffer = buffers_[store.buffer];
      return buffer.role == BufferRole::Temporary && uses_.writes[store.buffer] == 1 &&
             !emit_.is_rewritten(store.buffer) &&
             std::ranges::count(emit_.program().symbols->lengths(), store.buffer, &Length::buffer) == 0 &&
             buffer.length.hint() <= kMostSharedBytes / static_cast<int64_t>(element_size(buffer.type));
    });
  }

  /// If they can fail, the earlier one does so first.
  bool give_the_same(const Kernel& a, const Kernel& b) const {
    const auto same_store = [&](const Store& x, const Store& y) {
      return x.value == y.value && x.offset == y.offset && same(x.at, y.at) &&
             buffers_[x.buffer].type == buffers_[y.buffer].type &&
             buffers_[x.buffer].length.same(buffers_[y.buffer].length);
    };
    return a.inner_rank == b.inner_rank && same(a.extents, b.extents) &&
           std::ranges::equal(a.stores, b.stores, same_store) &&
           std::ranges::equal(a.exprs, b.exprs, [](const Expr& x, const Expr& y) { return same(x, y); });
  }

  /// Lets one of the `earlier` steps stand for step `at`, or else adds that to them.
  bool share(std::vector<Step>& steps, std::vector<size_t>& earlier, size_t at) {
    const Kernel& kernel = std::get<Kernel>(steps[at].work);
    for (const size_t candidate : std::span(earlier).last(std::min(earlier.size(), kMostCandidates))) {
      const Kernel& first = std::get<Kernel>(steps[candidate].work);
      if (!give_the_same(first, kernel)) continue;
      for (size_t i = 0; i < kernel.stores.size(); ++i)
        kept_as_[kernel.stores[i].buffer] = first.stores[i].buffer;
      std::ranges::copy(steps[at].nodes, std::back_inserter(steps[candidate].nodes));
      return true;
    }
    earlier.push_back(at);
    return false;
  }

  Emitter& emit_;
  const UseCounts uses_;
  const std::vector<ProgramBuffer>& buffers_;
  std::vector<BufferId> kept_as_;
};

}  // namespace

void share_results(Emitter& emit) { ResultSharer(emit).share_in(kMainBlock); }

}  // namespace tickgraph
