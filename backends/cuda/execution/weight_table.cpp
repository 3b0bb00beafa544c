#include <utility>

#include <tickgraph/backends/cuda/execution/weight_table.h>

namespace tickgraph::cuda {

WeightTable::WeightTable(const CudaProgram& program, CudaQueue& queue, std::vector<std::byte*>& addresses)
    : program_(program),
      addresses_(addresses),
      leases_(program.context().residency, [this, &queue] { queue.wait(*stop_); }) {
  addresses_.resize(program.constants().size());
  for (BufferId buffer = 0; buffer < std::ssize(addresses_); ++buffer) {
    if (program.constants()[buffer]) all_.push_back(buffer);
  }
}

bool WeightTable::begin(const Tasks& tasks, StopSignal& stop) {
  if (is_fixed_) return false;
  stop_ = &stop;
  is_paging_ = tasks.pages_weights;
  if (is_paging_) return false;
  try {
    const bool moved = place(all_);
    is_fixed_ = !program_.context().options.memory_limit;
    return moved;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
    return is_paging_ = true;
  }
}

void WeightTable::place(const Tasks& tasks, StepId step) { place(tasks.weights[step]); }

bool WeightTable::place(std::span<const BufferId> buffers) {
  wanted_.clear();
  for (const BufferId buffer : buffers) wanted_.push_back(program_.constants()[buffer]->get());
  const std::span<const Buffer> copies = leases_.take(wanted_);
  bool moved = false;
  for (size_t i = 0; i < buffers.size(); ++i)
    moved |= std::exchange(addresses_[buffers[i]], copies[i].data()) != copies[i].data();
  return moved;
}

void WeightTable::end(Tally& tally) {
  leases_.end();
  const Leases::Traffic traffic = leases_.take_traffic();
  tally.transfer_bytes += traffic.bytes;
  tally.transfer_ns += static_cast<double>(traffic.ns);
}

}  // namespace tickgraph::cuda
