#include <tickgraph/compiler/passes/passes.h>
#include <tickgraph/program/kernel/merge.h>

namespace tickgraph {
namespace {

/// How many steps back a producer is looked for. It keeps the pass linear.
constexpr size_t kFusionWindow = 48;

class BlockFuser {
 public:
  BlockFuser(Emitter& emit, ReadCounts& reads) : emit_(emit), reads_(reads) {}

  std::vector<Step> fuse(std::vector<Step> steps) && {
    for (Step& step : steps) {
      effects_.push_back(effects_of(emit_, step.work));
      steps_.push_back(std::move(step));
      for (std::optional<size_t> at = steps_.size() - 1; at;) at = absorb_producer(*at);
    }
    return std::move(steps_);
  }

 private:
  /// Merges the kernel at `consumer` with one that it reads from, and gives the place of the result.
  std::optional<size_t> absorb_producer(size_t consumer) {
    if (!is_fusable(consumer)) return std::nullopt;
    const Effects& own = effects_[consumer];
    bool can_rise = true;
    for (size_t producer = consumer; producer-- > consumer - std::min(consumer, kFusionWindow);) {
      const Effects& other = effects_[producer];
      const bool feeds = std::ranges::any_of(other.buffers_written(),
                                             [&](BufferId buffer) { return own.reads_from(buffer); });
      if (feeds && is_fusable(producer) && (can_rise || can_sink(producer, consumer)) &&
          merge(producer, consumer)) {
        return settle(producer, consumer, can_rise);
      }
      can_rise = can_rise && !conflict(other, own);
    }
    return std::nullopt;
  }

  bool is_fusable(size_t at) const {
    return std::holds_alternative<Kernel>(steps_[at].work) &&
           std::ranges::none_of(effects_[at].buffers_written(),
                                [&](BufferId buffer) { return emit_.is_rewritten(buffer); });
  }

  bool can_sink(size_t from, size_t to) const {
    return std::none_of(effects_.begin() + from + 1, effects_.begin() + to,
                        [&](const Effects& between) { return conflict(effects_[from], between); });
  }

  bool merge(size_t producer, size_t consumer) {
    auto& first = std::get<Kernel>(steps_[producer].work);
    const auto& second = std::get<Kernel>(steps_[consumer].work);
    const bool consumer_leads =
        copied_load(first) != nullptr || (first.inner_rank == 0 && second.inner_rank > 0);
    if (!merge_kernels(first, second, reads_)) return false;
    std::vector<NodeId>& nodes = steps_[producer].nodes;
    if (consumer_leads) nodes.swap(steps_[consumer].nodes);
    for (const NodeId node : steps_[consumer].nodes) {
      if (std::ranges::find(nodes, node) == nodes.end()) nodes.push_back(node);
    }
    return true;
  }

  size_t settle(size_t producer, size_t consumer, bool rises) {
    const size_t kept = rises ? producer : consumer;
    const size_t dropped = rises ? consumer : producer;
    if (!rises) steps_[consumer] = std::move(steps_[producer]);
    effects_[kept] = effects_of(emit_, steps_[kept].work);
    steps_.erase(steps_.begin() + dropped);
    effects_.erase(effects_.begin() + dropped);
    return rises ? producer : consumer - 1;
  }

  Emitter& emit_;
  ReadCounts& reads_;
  std::vector<Step> steps_;
  std::vector<Effects> effects_;
};

}  // namespace

void fuse_kernels(Emitter& emit) {
  UseCounts uses(emit);
  for (const BlockId block : blocks_inside_out(emit)) {
    std::vector<Step>& steps = emit.block(block).steps;
    steps = BlockFuser(emit, uses.reads).fuse(std::move(steps));
  }
}

}  // namespace tickgraph
