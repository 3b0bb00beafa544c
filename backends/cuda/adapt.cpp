#include <algorithm>

#include <tickgraph/backends/cuda/adapt.h>
#include <tickgraph/backends/cuda/contractions/attention.h>

namespace tickgraph::cuda {
namespace {

/// How many steps back a step is given room to run beside others.
constexpr size_t kOverlapWindow = 4;
/// A step with a larger buffer fills the device by itself.
constexpr int64_t kLargestOverlappedBytes = 4 << 20;

bool must_follow(const Work& earlier, const Work& later) {
  bool conflict = !blocks_of(earlier).empty() || !blocks_of(later).empty();
  for_each_buffer(earlier, [&](BufferId first, bool first_writes) {
    for_each_buffer(later, [&](BufferId second, bool second_writes) {
      conflict = conflict || (first == second && (first_writes || second_writes));
    });
  });
  return conflict;
}

/// Two independent steps could not overlap if one wrote where the arena had kept a buffer of the other.
void hold_for_overlap(Program& program, const Block& block) {
  // Bit i is set if a step comes after the one i + 1 places before it.
  std::vector<uint32_t> follows(block.steps.size());
  for (size_t at = 0; at < block.steps.size(); ++at) {
    Step& step = program.steps[block.steps[at]];
    for (size_t distance = 0; distance < std::min(at, kOverlapWindow); ++distance) {
      const size_t other = at - 1 - distance;
      const Work& earlier = program.steps[block.steps[other]].work;
      if ((follows[at] >> distance & 1) != 0) continue;
      if (must_follow(earlier, step.work)) {
        follows[at] |= (follows[other] << 1 | 1) << distance;
        continue;
      }
      for_each_buffer(earlier, [&](BufferId buffer, bool) {
        const ProgramBuffer& info = program.buffers[buffer];
        if (info.length.hint() * static_cast<int64_t>(element_size(info.type)) <= kLargestOverlappedBytes)
          step.holds.push_back(buffer);
      });
    }
  }
}

}  // namespace

void adapt_program(Program& program, const BackendOptions& options, ConstantCache& constants) {
  if (options.precision == Precision::Fp16) narrow_contractions(program, DataType::Float16, constants);
  if (options.precision == Precision::Bf16) narrow_contractions(program, DataType::BFloat16, constants);
  hold_attention_operands(program);
  // Without a contraction, the steps are small enough to share a persistent kernel instead.
  if (options.memory_limit || std::ranges::none_of(program.steps, is_contraction, &Step::work)) return;
  for (const Block& block : program.blocks) hold_for_overlap(program, block);
}

}  // namespace tickgraph::cuda
