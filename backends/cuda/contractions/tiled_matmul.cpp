#include <algorithm>
#include <array>
#include <cmath>

#include <tickgraph/backends/cuda/contractions/tiles.h>
#include <tickgraph/backends/cuda/device_sources.h>

namespace tickgraph::cuda {
namespace {

/// The largest cluster that every device with clusters allows.
constexpr int kMostParts = 8;
constexpr size_t kTimedChoices = 10;

constexpr std::array kTiles{TileShape{32, 32, 1, 1, 4, 256, 3}, TileShape{64, 32, 2, 1, 2, 128, 4},
                            TileShape{64, 64, 2, 2, 2, 128, 4}, TileShape{128, 64, 4, 1, 1, 64, 4},
                            TileShape{128, 128, 4, 2, 1, 64, 4}};

// A rough model of an H100, which only has to rank the choices. Rates are for one processor.
constexpr double kExactMultiplyAddsPerNs = 130;
constexpr double kMatrixUnitMultiplyAddsPerNs = 900;
constexpr double kFetchedBytesPerNs = 50;
constexpr double kResultsPerNs = 10;
constexpr double kRoundNs = 60;
constexpr double kClusterSumNs = 800;

/// A tile, and how many thread blocks divide its summed axis.
struct TileChoice {
  size_t tile = 0;
  int parts = 1;
  int64_t thread_blocks = 1;
  double ns = 0;
};

int64_t parts_to_cover(int64_t size, int64_t part) { return (size + part - 1) / part; }

size_t shared_bytes(const TileShape& tile) {
  return std::max(tile.pipeline_bytes(), sizeof(float) * tile.depth_warps * tile.rows * (tile.columns + 8));
}

std::vector<TileChoice> ranked_choices(const TiledProblem& problem, int64_t element_bytes,
                                       const DeviceTraits& device) {
  std::vector<TileChoice> choices;
  for (size_t index = 0; index < kTiles.size(); ++index) {
    const TileShape& tile = kTiles[index];
    const int64_t tiles = problem.batch() * parts_to_cover(problem.rows(), tile.rows) *
                          parts_to_cover(problem.columns(), tile.columns);
    const int64_t rounds = parts_to_cover(problem.depth() * element_bytes, tile.bytes);
    const double results = tile.rows * tile.columns;
    const double round_ns =
        std::max(results * tile.bytes / static_cast<double>(element_bytes) /
                     (problem.is_exact() ? kExactMultiplyAddsPerNs : kMatrixUnitMultiplyAddsPerNs),
                 (tile.rows + tile.columns) * tile.bytes / kFetchedBytesPerNs);
    const int64_t most_parts = device.has_clusters() ? std::min<int64_t>(rounds, kMostParts) : 1;
    for (int parts = 1; parts <= most_parts && shared_bytes(tile) <= device.shared_bytes; parts *= 2) {
      const auto waves = static_cast<double>(parts_to_cover(tiles * parts, device.processors));
      const auto own_rounds = static_cast<double>(parts_to_cover(rounds, parts));
      const double ns = waves * (own_rounds * round_ns + results / kResultsPerNs) + own_rounds * kRoundNs +
                        (parts > 1 ? kClusterSumNs : 0);
      choices.push_back({index, parts, tiles * parts, ns});
    }
  }
  std::ranges::stable_sort(choices, {}, &TileChoice::ns);
  return choices;
}

const DeviceKernel& request_kernel(KernelStore& store, const TiledProblem& problem, const TileShape& tile) {
  const std::string call = text("tg_run_matmul<", tile.source(), ", ", problem.form_of_a(), ", ",
                                problem.form_of_b(), problem.convolves() ? ", true>" : ", false>");
  const std::string parts = problem.parts_source();
  const std::string name = text("tg_matmul_", gpu::content_hash(parts + call));
  // A second thread block on each processor hides the first's waits, so registers must be left for it.
  return store.request(name,
                       text(parts, "constexpr int kMostParts = ", kMostParts, ";\n", kMatmulSource,
                            "struct arguments { tg_matmul matmul; long parts, step; ulong* stamps; };\n",
                            "extern \"C\" __global__ __launch_bounds__(", tile.threads(), ", 2) void ", name,
                            "(const arguments all) {\ntg_begin(all.stamps);\n", call,
                            "(all.matmul, all.parts);\ntg_end(all.stamps, all.step);\n}\n"),
                       shared_bytes(tile));
}

class TiledMatMulTask final : public Task {
 public:
  TiledMatMulTask(TiledProblem problem, const TileChoice& choice, const DeviceKernel& kernel, StepId step)
      : problem_(std::move(problem)), choice_(choice), kernel_(kernel), step_(step) {}

  void launch(const Launch& launch) const override {
    std::vector<uint64_t> arguments;
    problem_.append_arguments(launch, arguments);
    arguments.insert(arguments.end(), {static_cast<uint64_t>(choice_.parts), static_cast<uint64_t>(step_),
                                       argument(launch.stamps)});
    launch_kernel(kernel_,
                  {.thread_blocks = choice_.thread_blocks,
                   .threads = tile().threads(),
                   .shared_bytes = kernel_.shared_bytes,
                   .cluster_size = choice_.parts},
                  launch.site, arguments);
  }
  std::string name() const override {
    return text("tiles of ", tile().rows, " by ", tile().columns,
                choice_.parts > 1 ? text(", summed in ", choice_.parts, " parts") : "");
  }
  bool stamps_itself() const override { return true; }

 private:
  const TileShape& tile() const { return kTiles[choice_.tile]; }

  TiledProblem problem_;
  TileChoice choice_;
  const DeviceKernel& kernel_;
  StepId step_;
};

}  // namespace

std::vector<TaskPointer> tiled_candidates(const Contraction& contraction, KernelStore& store, bool all) {
  const std::optional<TiledProblem> problem = TiledProblem::of(contraction, store.device());
  if (!problem) return {};
  const std::vector<TileChoice> choices =
      ranked_choices(*problem, static_cast<int64_t>(element_size(contraction.type)), store.device());
  // Every tile is compiled with the first plan, so that no later size has to wait for one.
  std::array<const DeviceKernel*, kTiles.size()> kernels{};
  std::vector<TaskPointer> candidates;
  for (const TileChoice& choice : choices) {
    const DeviceKernel*& kernel = kernels[choice.tile];
    if (kernel == nullptr) kernel = &request_kernel(store, *problem, kTiles[choice.tile]);
    if (candidates.size() < kTimedChoices)
      candidates.push_back(std::make_shared<TiledMatMulTask>(*problem, choice, *kernel, contraction.step));
    if (!all) break;
  }
  return candidates;
}

}  // namespace tickgraph::cuda
