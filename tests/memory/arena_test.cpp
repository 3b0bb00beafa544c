#include <random>

#include <tickgraph/memory/planning/arena.h>
#include <tickgraph/tests/support/support.h>

namespace tickgraph {
namespace {

/// Like a network: most values die at once, and some are skip connections of up to `reach` steps.
std::vector<Lifetime> network(int32_t count, uint32_t reach, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<Lifetime> values;
  for (int32_t step = 0; step < count; ++step) {
    const auto span = static_cast<int32_t>(1 + (random() % 4 == 0 ? random() % reach : 0));
    values.push_back({(1 + random() % 8) * 1000 << random() % 3, step, step + span});
  }
  std::ranges::shuffle(values, random);
  return values;
}

double looseness(const std::vector<Lifetime>& values) {
  const ArenaLayout layout = pack_arena(values, 64);
  check_arena(values, layout);
  REQUIRE(std::ranges::all_of(layout.offsets, [](size_t offset) { return offset % 64 == 0; }));
  REQUIRE(layout.bytes >= layout.lower_bound);
  return static_cast<double>(layout.bytes) / static_cast<double>(layout.lower_bound);
}

TEST_CASE("the lower bound is the peak of aligned live bytes") {
  const std::vector<Lifetime> values{{100, 0, 1}, {0, 0, 9}, {200, 1, 2}, {130, 2, 3}, {1, 4, 4}};
  const ArenaLayout layout = pack_arena(values, 64);
  CHECK(layout.lower_bound == 256 + 192);
  CHECK(layout.peak_step == 2);
  CHECK(layout.bytes == layout.lower_bound);
  CHECK_NOTHROW(check_arena(values, layout));
  CHECK(pack_arena({}, 64).bytes == 0);
}

TEST_CASE("networks pack within 5% of the bound") {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    CHECK(looseness(network(300, 12, seed)) <= 1.05);
  }
}

TEST_CASE("100,000 values pack, however many are live together") {
  CHECK(looseness(network(100000, 12, 1)) <= 1.05);
  CHECK(looseness(network(100000, 50000, 1)) <= 1.05);
}

TEST_CASE("impossible values are refused") {
  CHECK_FAILS(pack_arena(std::vector<Lifetime>{{8, 3, 2}}, 64), "dies at step 2");
  CHECK_FAILS(pack_arena(std::vector<Lifetime>(3, {SIZE_MAX / 2, 0, 0}), 64), "overflow");
}

TEST_CASE("the checker finds overlaps") {
  const std::vector<Lifetime> values{{64, 0, 2}, {128, 2, 3}, {64, 3, 4}};
  CHECK_NOTHROW(check_arena(values, {{0, 64, 0}, 192}));
  CHECK_FAILS(check_arena(values, {{0, 63, 0}, 192}), "values 0 and 1 overlap in the arena at step 2");
  CHECK_FAILS(check_arena(values, {{0, 64, 96}, 192}), "values 1 and 2 overlap");
  CHECK_FAILS(check_arena(values, {{32, 0, 128}, 192}), "values 0 and 1 overlap");
  CHECK_FAILS(check_arena(values, {{0, 64, 0}, 191}), "value 1 ends outside");
}

}  // namespace
}  // namespace tickgraph
