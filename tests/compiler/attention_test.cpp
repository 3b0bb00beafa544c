#include <cmath>

#include <catch2/generators/catch_generators_range.hpp>

#include <tickgraph/backends/cpu/routines.h>
#include <tickgraph/graph/terms.h>
#include <tickgraph/tests/support/harness/comparison.h>

namespace tickgraph::test {
namespace {

using terms::Term;

enum class MaskForm { None, Additive, Select, Window, PerHead, AllHidden };

struct AttentionCase {
  int64_t queries = 1;
  int64_t keys = 1;
  int64_t depth = 16;
  MaskForm mask = MaskForm::None;
  DataType type = DataType::Float32;
  bool shows_weights = false;
};

constexpr int64_t kBatch = 2;
constexpr int64_t kKeyHeads = 2;
constexpr int64_t kGroup = 3;

/// As Transformers writes it, with a copy for each head that shares them.
Term repeated_heads(Term x) {
  using namespace terms;
  const Term spread = expand(unsqueeze(x, {2}), {shape(x, 0, 2), kGroup, shape(x, 2)});
  return reshape(spread, {dim(x, 0), kKeyHeads * kGroup, shape(x, 2)});
}

Term masked(Term scores, MaskForm form) {
  using namespace terms;
  const Term key = positions(scores, 3);
  const Term query = positions(scores, 2) + (dim(scores, 3) - dim(scores, 2));
  const auto additive = [&](Term visible) { return scores + select(visible, 0, literal(-INFINITY, scores)); };
  switch (form) {
    case MaskForm::None: return scores;
    case MaskForm::Additive: return additive(less_equal(key, query));
    case MaskForm::Select: return select(less_equal(key, query), scores, literal(-3e38, scores));
    case MaskForm::Window: return additive(less_equal(key, query) & less(query - 70, key));
    case MaskForm::PerHead:
      return tanh(scores / 2) * 2 + cast_like((key - query) * (positions(scores, 1) + 1), scores) / 64;
    case MaskForm::AllHidden: return additive(less_equal(key, query) & less(dim(scores, 3) - 2, query));
  }
  return {};
}

Graph exported_attention(const AttentionCase& sizes) {
  using namespace terms;
  Sketch g;
  const auto input = [&](const char* name, int64_t heads) {
    return Term(g, g.input(name, tensor_type(sizes.type, {kBatch, heads, kDynamicSize, sizes.depth})));
  };
  const Term q = input("q", kKeyHeads * kGroup);
  const Term k = input("k", kKeyHeads);
  const Term v = input("v", kKeyHeads);
  const Term scores = matmul(q * 0.5, transpose(repeated_heads(k), {0, 1, 3, 2}) * 0.75);
  Term weights = emit(op::Softmax{}, {masked(scores, sizes.mask)});
  if (sizes.mask == MaskForm::AllHidden) weights = select(elementwise(ScalarOp::IsNan, weights), 0, weights);
  std::vector<ValueId> outputs{matmul(weights, repeated_heads(v)).id()};
  if (sizes.shows_weights) outputs.push_back(reshape(weights, {-1}).id());
  return std::move(g).finish_with(outputs);
}

std::vector<Value> attention_inputs(const AttentionCase& sizes) {
  return {random_tensor(sizes.type, {kBatch, kKeyHeads * kGroup, sizes.queries, sizes.depth}, 1),
          random_tensor(sizes.type, {kBatch, kKeyHeads, sizes.keys, sizes.depth}, 2),
          random_tensor(sizes.type, {kBatch, kKeyHeads, sizes.keys, sizes.depth}, 3)};
}

const std::vector<AttentionCase> kAttentionCases{
    {1, 150, 64, MaskForm::Additive},
    {3, 37, 20, MaskForm::Select},
    {1, 90, 80, MaskForm::Window},
    {2, 33, 8, MaskForm::PerHead},
    {4, 9, 16, MaskForm::AllHidden},
    {101, 101, 16, MaskForm::Additive},
    {110, 200, 5, MaskForm::Window},
    {30, 70, 24, MaskForm::PerHead},
    {20, 20, 16, MaskForm::AllHidden},
    {13, 65, 16, MaskForm::None},
    {1, 40, 16, MaskForm::Additive, DataType::Float16},
    {14, 700, 20, MaskForm::None},
    {60, 600, 8, MaskForm::Window},
    {11, 530, 8, MaskForm::PerHead},
    {12, 300, 8, MaskForm::AllHidden},
};

TEST_CASE("attention in plain ops matches the reference") {
  const EngineOptions options = GENERATE(from_range(optimizing_engines()));
  const AttentionCase sizes = GENERATE(from_range(kAttentionCases));
  INFO(describe(options) << ", " << sizes.queries << " queries, " << sizes.keys << " keys");
  Comparison both(exported_attention(sizes), options);
  both.check(attention_inputs(sizes), 1e-4, sizes.type == DataType::Float16 ? 2e-3 : 1e-5);
  if (options.backend.device.kind != DeviceKind::Cpu) return;
  CHECK(both.count_steps<AttentionStep>() == 1);
  CHECK(both.count_steps<MatMulStep>() == 0);
}

TEST_CASE("attention matches the reference with every instruction set") {
  const cpu::InstructionSet set = GENERATE(from_range(cpu::instruction_sets()));
  cpu::choose_instruction_set(set);
  for (const AttentionCase& sizes :
       {kAttentionCases[1], kAttentionCases[2], kAttentionCases[6], kAttentionCases[11], kAttentionCases[12]})
    Comparison(exported_attention(sizes), {.backend = {.threads = 2}}).check(attention_inputs(sizes));
  cpu::choose_instruction_set(cpu::instruction_sets().back());
}

TEST_CASE("a prompt's attention in bf16 is close, with every instruction set") {
  const cpu::InstructionSet set = GENERATE(from_range(cpu::instruction_sets()));
  cpu::choose_instruction_set(set);
  for (const AttentionCase& sizes : kAttentionCases) {
    if (sizes.queries <= 8 || cpu::routines().multiply_pairs == nullptr) continue;
    INFO(cpu::routines().name << ", " << sizes.queries << " queries, " << sizes.keys << " keys");
    Comparison both(exported_attention(sizes), {.backend = {.threads = 2, .precision = Precision::Bf16}});
    // Rounding moves a logit, a weight and a value each by about 2^-8.
    both.check(attention_inputs(sizes), 0, 0x1p-6);
    CHECK(std::ranges::any_of(*both.session.plans().back().steps,
                              [](const auto& step) { return step.kernel.starts_with("bf16 attention"); }));
  }
  cpu::choose_instruction_set(cpu::instruction_sets().back());
}

TEST_CASE("attention whose weights are an output too computes them once") {
  const AttentionCase sizes{.queries = 20, .keys = 30, .shows_weights = true};
  Comparison both(exported_attention(sizes), {});
  both.check(attention_inputs(sizes));
  CHECK(both.count_steps<AttentionStep>() == 0);
  CHECK(both.count_steps<MatMulStep>() == 2);
}

TEST_CASE("a long prompt's attention takes memory linear in its length") {
  const EngineOptions options = GENERATE(from_range(optimizing_engines()));
  const AttentionCase sizes{2500, 2500, 4, MaskForm::Additive};
  Model model(exported_attention(sizes));
  Session session(model, options);
  const Tensor result = run(session, attention_inputs(sizes))[0].tensor();
  constexpr size_t kAllScoresBytes = kBatch * kKeyHeads * kGroup * 2500 * 2500 * sizeof(float);
  const bool is_cpu = options.backend.device.kind == DeviceKind::Cpu;
  CHECK(session.backend().allocator().peak_bytes() < kAllScoresBytes / (is_cpu ? 50 : 2));

  // The last query sees every key, so it can be checked alone.
  std::vector<Value> inputs = attention_inputs(sizes);
  const auto last_query = [](const Tensor& all) {
    const Tensor last = Tensor::allocate(all.type(), {kBatch, kKeyHeads * kGroup, 1, 4});
    for (int64_t head = 0; head < last.elements() / 4; ++head)
      copy_elements(all, (head * 2500 + 2499) * 4, last, head * 4, 4);
    return last;
  };
  inputs[0] = last_query(inputs[0].tensor());
  Session reference(model, {.reference = true});
  CHECK_CLOSE(last_query(result), run(reference, inputs)[0].tensor());
}

}  // namespace
}  // namespace tickgraph::test
