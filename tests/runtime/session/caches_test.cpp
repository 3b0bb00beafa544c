// A small seeded decoder, driven in each way that people drive one.

#include <map>

#include <catch2/generators/catch_generators_range.hpp>

#include <tickgraph/graph/ops/movement/cache_update.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/terms.h>
#include <tickgraph/tests/support/harness/comparison.h>
#include <tickgraph/tests/support/harness/event_counts.h>

namespace tickgraph::test {
namespace {

using terms::Term;

constexpr int64_t kHeads = 2;
constexpr int64_t kHeadSize = 4;
constexpr int64_t kTokens = 620;
/// Capacities from 32 to 1,024, and a few programs for the first lengths.
constexpr int kMostPlans = 20;

enum class CacheForm { Concat, GrowingUpdate, FixedUpdate };

/// From (x [1, heads, 1, size], cache, mask [1, length]) to the same three, one token later.
terms::Terms decoder_step(Sketch& g, CacheForm form, Term x, Term past, Term mask) {
  using namespace terms;
  const Term mixing(g, g.constant(random_tensor(DataType::Float32, {kHeadSize, kHeadSize}, 1)));
  const Term length = dim(mask, 1);
  const Term row = matmul(x, mixing) + cast_like(length, x) / kTokens;
  const Term present = form == CacheForm::Concat
                           ? concat({past, row}, 2)
                           : emit(op::CacheUpdate{2}, {past, row, length - 1,
                                                       form == CacheForm::GrowingUpdate ? length : Term()});
  const Term seen = slice(present, 2, {0}, length);
  const Term weights = emit(op::Softmax{}, {matmul(x, transpose(seen, {0, 1, 3, 2})) + mask});
  return {tanh(matmul(weights, seen)), present, concat({mask, slice(mask, 1, {0}, {1})}, 1)};
}

Graph decoder(CacheForm form, bool as_loop) {
  Sketch g;
  const auto input = [&](const char* name, const std::vector<int64_t>& sizes) {
    return g.input(name, tensor_type(DataType::Float32, sizes));
  };
  const Sketch::Values first{input("x", {1, kHeads, 1, kHeadSize}),
                             input("past", {1, kHeads, kDynamicSize, kHeadSize}),
                             input("mask", {1, kDynamicSize})};
  const auto step = [&](std::span<const ValueId> in) {
    return terms::to_ids(decoder_step(g, form, {g, in[0]}, {g, in[1]}, {g, in[2]}));
  };
  if (!as_loop) return std::move(g).finish_with(step(first));
  const ValueId trips = g.input("trips", tensor_type(DataType::Int64, {}));
  const Sketch::Values last =
      g.loop("loop", {trips, kNone, first[0], first[1], first[2]}, [&](const Sketch::Values& in) {
        const Sketch::Values next = step(std::span(in).subspan(1));
        return Sketch::Values{kNone, next[0], next[1], next[2], next[0]};
      });
  return std::move(g).finish_with(last);
}

std::vector<Value> first_state(CacheForm form) {
  return {
      random_tensor(DataType::Float32, {1, kHeads, 1, kHeadSize}, 2),
      Tensor::zeros(DataType::Float32, {1, kHeads, form == CacheForm::FixedUpdate ? kTokens : 0, kHeadSize}),
      Tensor::zeros(DataType::Float32, {1, 1})};
}

const std::vector<Value>& last_state(CacheForm form) {
  static std::map<CacheForm, std::vector<Value>> known;
  if (!known.contains(form)) {
    Model model(decoder(form, false));
    Session reference(model, {.reference = true});
    std::vector<Value> state = first_state(form);
    for (int64_t token = 0; token < kTokens; ++token) state = run(reference, state);
    known[form] = state;
  }
  return known[form];
}

void check_state(CacheForm form, const std::vector<Value>& state) {
  for (size_t i = 0; i < 3; ++i) CHECK_CLOSE(state[i].tensor(), last_state(form)[i].tensor(), 1e-3, 1e-4);
}

/// Feeds the cache back as `feed_back` does.
class FedDecoder {
 public:
  FedDecoder(CacheForm form, const EngineOptions& options)
      : state(first_state(form)), model_(decoder(form, false)), session_(model_, options) {}

  /// Unless the cache `stays`, it comes back dense.
  void step(bool stays) {
    static constexpr std::array kOnDevice{false, true, false};
    FedInput fed{1, stays ? std::optional<size_t>(1) : std::nullopt, room_};
    state =
        run(session_, state, {.keep_on_device = std::span(kOnDevice).first(stays ? 3 : 0), .fed = {&fed, 1}});
    room_ = fed.next_room;
  }

  std::vector<Value> state;

 private:
  Model model_;
  Session session_;
  Room room_;
};

auto every_form() {
  return Catch::Generators::values({CacheForm::Concat, CacheForm::GrowingUpdate, CacheForm::FixedUpdate});
}

TEST_CASE("a cache that is passed back by hand compiles nothing after its first lengths") {
  const EngineOptions options = GENERATE(from_range(optimizing_engines()));
  const CacheForm form = GENERATE(every_form());
  INFO(describe(options) << ", form " << static_cast<int>(form));
  Model model(decoder(form, false));
  Session session(model, options);
  const EventCounts events;
  std::vector<Value> state = first_state(form);
  int early_compilations = 0;
  for (int64_t token = 0; token < kTokens; ++token) {
    const Tensor past = state[1].tensor();
    const Tensor before = past.cloned();
    state = run(session, state);
    if (token % 100 == 0) CHECK_CLOSE(past, before, 0, 0);
    if (token == 2) early_compilations = events.compilations;
  }
  check_state(form, state);
  CHECK(events.compilations == early_compilations);
  CHECK(events.plans <= kMostPlans);
  // Each token has three results, and nearly all must find the buffer of an earlier one.
  CHECK(session.backend().allocator().statistics().misses < kTokens / 2);
}

TEST_CASE("a cache that is fed back moves only when its capacity doubles") {
  const EngineOptions options = GENERATE(from_range(optimizing_engines()));
  const CacheForm form = GENERATE(every_form());
  INFO(describe(options) << ", form " << static_cast<int>(form));
  FedDecoder fed(form, options);
  const Tensor initial = fed.state[1].tensor();
  const EventCounts events;
  int moves = 0;
  for (int64_t token = 0; token < kTokens - 1; ++token) {
    const std::byte* before = fed.state[1].tensor().data();
    fed.step(true);
    moves += fed.state[1].tensor().data() != before ? 1 : 0;
  }
  CHECK(events.compilations <= 3);
  CHECK(events.plans <= kMostPlans);
  CHECK(moves <= 8);
  fed.step(false);
  check_state(form, fed.state);
  CHECK_CLOSE(initial, first_state(form)[1].tensor(), 0, 0);
}

TEST_CASE("a run that cannot grow a fed cache says so, and leaves it whole") {
  EngineOptions options = GENERATE(from_range(optimizing_engines()));
  options.backend.memory_limit = 4 << 20;
  Sketch g;
  const ValueId past = g.input("past", tensor_type(DataType::Float32, {2, kDynamicSize}));
  const ValueId rows = g.input("rows", tensor_type(DataType::Float32, {2, kDynamicSize}));
  const ValueId present = g.node("append", op::Concat{1}, {past, rows});
  Model model(std::move(g).finish_with({present}));
  Session session(model, options);
  FedInput fed{0, 0};
  Value cache = Tensor::of<float>({2, 2}, {1, 2, 5, 6});
  const auto append = [&](const Tensor& more) {
    cache = run(session, {cache, more}, {.fed = {&fed, 1}})[0];
    fed.room = fed.next_room;
  };
  append(Tensor::of<float>({2, 1}, {3, 7}));
  CHECK_FAILS(append(Tensor::zeros(DataType::Float32, {2, 600'000})), "could not allocate");
  fed.output.reset();
  append(Tensor::of<float>({2, 1}, {4, 8}));
  CHECK_CLOSE(cache.tensor(), Tensor::of<float>({2, 4}, {1, 2, 3, 4, 5, 6, 7, 8}));
}

TEST_CASE("a past and present that are bound to one buffer are updated where they lie") {
  const EngineOptions options = GENERATE(from_range(optimizing_engines()));
  const CacheForm form = GENERATE(CacheForm::GrowingUpdate, CacheForm::FixedUpdate);
  Model model(decoder(form, false));
  Session session(model, options);
  std::vector<Value> state = first_state(CacheForm::FixedUpdate);
  const Tensor buffer = session.backend().allocator().tensor(DataType::Float32, state[1].tensor().shape());
  session.queue().copy(state[1].tensor().buffer(), buffer.buffer(), buffer.bytes());
  state[1] = buffer;
  for (int64_t token = 0; token < kTokens; ++token) {
    std::vector<Value> outputs{{}, buffer, {}};
    session.run(state, outputs);
    state = outputs;
  }
  for (const AllocationInfo& other : session.backend().allocator().statistics().allocations)
    CHECK(std::string_view(other.holder.role) != "cache");
  const Program& program = *session.plans().front().plan->program;
  CHECK(std::ranges::count(program.buffers, BufferRole::State, &ProgramBuffer::role) == 1);
  state[1] = session.to_host(state[1].tensor());
  check_state(form, state);
}

TEST_CASE("a loop whose carried values grow runs in a few plans, with exact node states") {
  const EngineOptions options = GENERATE(from_range(compiling_engines()));
  const CacheForm form = GENERATE(every_form());
  INFO(describe(options) << ", form " << static_cast<int>(form));
  Comparison both(decoder(form, true), options);
  const EventCounts events;
  std::vector<Value> inputs = first_state(form);
  for (const int64_t trips : {kTokens, int64_t{1}, int64_t{35}}) {
    inputs.resize(3);
    inputs.emplace_back(Tensor::scalar(trips));
    both.check(inputs, 1e-3, 1e-4);
  }
  CHECK(both.count_steps<LoopStep>() > 0);
  CHECK(events.compilations <= 5);
  CHECK(events.plans <= kMostPlans);
}

TEST_CASE("a position past the end of a cache is an error that names the node") {
  const EngineOptions options = GENERATE(from_range(engines_under_test()));
  Sketch g;
  const ValueId cache = g.input("cache", tensor_type(DataType::Float32, {2, 4}));
  const ValueId starts = g.input("starts", tensor_type(DataType::Int64, {2}));
  const ValueId rows = g.constant(Tensor::of<float>({2, 2}, {1, 2, 3, 4}));
  const ValueId written = g.node("write", op::CacheUpdate{1}, {cache, rows, starts});
  const ValueId wrapped = g.node("wrap", op::CacheUpdate{1, true}, {cache, rows, g.integers({3, -2})});
  Model model(std::move(g).finish_with({written, wrapped}));
  Session session(model, options);
  const Tensor zeros = Tensor::zeros(DataType::Float32, {2, 4});
  const std::vector<Value> outputs = run(session, {zeros, Tensor::vector<int64_t>({2, 0})});
  CHECK_CLOSE(outputs[0].tensor(), Tensor::of<float>({2, 4}, {0, 0, 1, 2, 3, 4, 0, 0}));
  CHECK_CLOSE(outputs[1].tensor(), Tensor::of<float>({2, 4}, {2, 0, 0, 1, 0, 0, 3, 4}));
  CHECK_FAILS(run(session, {zeros, Tensor::vector<int64_t>({0, 3})}),
              "'write' (CacheUpdate, at 0): index 4 is out of range");
}

}  // namespace
}  // namespace tickgraph::test
