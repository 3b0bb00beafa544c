#include <cstring>
#include <utility>

#include <tickgraph/memory/allocator/layers.h>
#include <tickgraph/memory/planning/residency.h>
#include <tickgraph/tests/support/support.h>

namespace tickgraph {
namespace {

constexpr size_t kBytes = 1024;
constexpr size_t kPinnedRoom = 2;
constexpr int64_t kSecond = 1'000'000'000;

class PretendPinned final : public ResourceLayer {
 public:
  PretendPinned() : ResourceLayer(host_resource()) {}
  MemoryKind kind() const override { return MemoryKind::Pinned; }
};

/// A "device" in host memory with room for some of the weights. Weight i is filled with the byte i.
struct Fixture {
  Fixture(size_t count, size_t room, bool demotes = true)
      : allocator(host_resource(), room * kBytes),
        residency(allocator, {.upload =
                                  [this](const Buffer& host, const Buffer& device) {
                                    std::memcpy(device.data(), host.data(), host.size);
                                    ++uploads;
                                  },
                              .demotes = demotes,
                              .pinned = Allocator(std::make_shared<PretendPinned>(), kPinnedRoom * kBytes),
                              .now_ns = [this] { return now; }}) {
    for (size_t i = 0; i < count; ++i) {
      const Buffer host = Buffer::on_heap(kBytes);
      std::memset(host.data(), static_cast<int>(i), kBytes);
      weights.push_back(residency.add(host));
    }
  }

  void use(size_t index, int times = 1) {
    while (times-- > 0)
      REQUIRE(residency.use(*weights[index]).data()[kBytes - 1] == static_cast<std::byte>(index));
  }
  std::vector<size_t> resident() {
    std::vector<size_t> indices;
    for (size_t i = 0; i < weights.size(); ++i) {
      if (residency.place_of(*weights[i]) == MemoryKind::Device) indices.push_back(i);
    }
    return indices;
  }

  int64_t now = 0;
  int uploads = 0;
  Allocator allocator;
  Residency residency;
  std::vector<std::shared_ptr<Residency::Weight>> weights;
};

using Indices = std::vector<size_t>;

TEST_CASE("uses leave the short window after 10 seconds, and the long one after 60") {
  UseWindows uses;
  uses.add(1 * kSecond);
  uses.add(6 * kSecond);
  CHECK(uses.in_short(9 * kSecond) == 2);
  CHECK(uses.in_short(11 * kSecond) == 1);
  CHECK(uses.in_long(59 * kSecond) == 2);
  uses.add(61 * kSecond);
  CHECK(uses.in_long(61 * kSecond) == 2);
  CHECK(uses.in_long(200 * kSecond) == 0);
}

TEST_CASE("hot weights stay while cold ones pass through") {
  Fixture f(8, 3);
  CHECK(f.resident().empty());
  f.use(0, 10);
  f.use(1, 10);
  for (size_t cold = 2; cold < 8; ++cold) f.use(cold);
  CHECK(f.resident() == Indices{0, 1, 7});
  CHECK(f.uploads == 8);
}

TEST_CASE("the short window decides first, then the long one") {
  Fixture f(4, 3);
  f.use(0, 2);
  f.use(1, 100);
  f.now = 30 * kSecond;
  f.use(2);
  f.use(3);
  CHECK(f.resident() == Indices{1, 2, 3});
  f.use(0);
  CHECK(f.resident() == Indices{0, 2, 3});
}

TEST_CASE("a weight in use is never demoted, not even through a view") {
  Fixture f(3, 2);
  const Buffer view = f.residency.use(*f.weights[0]).view(8, 8);
  f.use(1, 100);
  const Buffer held = f.residency.use(*f.weights[2]);
  CHECK(f.resident() == Indices{0, 2});
  CHECK_FAILS(f.residency.use(*f.weights[1]), "2048 for weights");
}

TEST_CASE("any allocation can push weights out") {
  Fixture f(2, 2);
  f.use(0);
  f.use(1);
  CHECK(f.allocator.allocate(AllocationShape::bytes(2 * kBytes)).size == 2 * kBytes);
  CHECK(f.resident().empty());
  f.use(1);
}

TEST_CASE("demoted weights move to pinned memory while there is some") {
  Fixture f(5, 1);
  for (const size_t i : {0, 1, 2, 3}) f.use(i);
  std::vector<MemoryKind> places;
  places.reserve(f.weights.size());
  for (const auto& weight : f.weights) places.push_back(f.residency.place_of(*weight));
  using enum MemoryKind;
  CHECK(places == std::vector{Pinned, Pinned, Host, Device, Host});
  for (const size_t i : {0, 1, 2}) f.use(i);
}

/// A queue whose steps read their weights only when the host waits, which is as late as a device may.
struct LateQueue {
  explicit LateQueue(Fixture& fixture) : f(fixture), leases(f.residency, [this] { wait(); }) {}

  void launch(const Indices& indices) {
    std::vector<Residency::Weight*> weights;
    weights.reserve(indices.size());
    for (const size_t index : indices) weights.push_back(f.weights[index].get());
    const std::span<const Buffer> copies = leases.take(weights);
    for (size_t i = 0; i < indices.size(); ++i) reads.emplace_back(copies[i].data(), indices[i]);
    uploads_at_launch = f.uploads;
  }
  void wait() {
    for (const auto& [address, index] : reads) REQUIRE(*address == static_cast<std::byte>(index));
    reads.clear();
    overlapped_uploads += f.uploads - std::exchange(uploads_at_launch, f.uploads);
    leases.end();
  }

  Fixture& f;
  Leases leases;
  std::vector<std::pair<const std::byte*, size_t>> reads;
  int uploads_at_launch = 0;
  int overlapped_uploads = 0;
};

TEST_CASE("a model of twice the room moves little more than half its weights, while earlier steps run") {
  Fixture f(32, 16);
  LateQueue queue(f);
  constexpr int kPasses = 100;
  for (int pass = 0; pass < kPasses; ++pass) {
    for (size_t i = 0; i < 32; ++i) queue.launch({i});
    queue.wait();
    f.now += kSecond / 4;
  }
  CHECK(f.uploads <= kPasses * 20);
  CHECK(queue.overlapped_uploads >= f.uploads - kPasses);
}

TEST_CASE("with room for one step's weights, steps take turns, and a step that needs more fails") {
  Fixture f(5, 2);
  LateQueue queue(f);
  queue.launch({0, 1});
  queue.launch({2, 1});
  CHECK(f.uploads == 3);
  CHECK_FAILS(queue.launch({0, 3, 4}), "memory limit");
  queue.launch({3, 4});
  queue.wait();
}

TEST_CASE("without demotion weights are uploaded at once, and freed with their owners") {
  Fixture f(2, 2, false);
  CHECK(f.uploads == 2);
  CHECK_FAILS(f.allocator.allocate(AllocationShape::bytes(1)), "memory limit");
  f.use(1);
  f.weights.clear();
  CHECK(f.allocator.live_bytes() == 0);
}

}  // namespace
}  // namespace tickgraph
