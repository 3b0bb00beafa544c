#include <set>

#include <catch2/catch_test_macros.hpp>

#include <tickgraph/backends/cpu/routines.h>

namespace tickgraph::test {
namespace {

using cpu::InstructionSet;

TEST_CASE("each x86 extension is used if the processor has it, whichever others it lacks") {
  for (unsigned bits = 0; bits < 32; ++bits) {
    CAPTURE(bits);
    const cpu::ProcessorFeatures has{.avx2 = true,
                                     .avx_vnni = (bits & 1U) != 0,
                                     .avx512 = true,
                                     .avx512_vnni = (bits & 2U) != 0,
                                     .avx512_bf16 = (bits & 4U) != 0,
                                     .amx_int8 = (bits & 8U) != 0,
                                     .amx_bf16 = (bits & 16U) != 0};
    const std::vector<InstructionSet> sets = cpu::instruction_sets(has);
    CHECK(sets.back() == InstructionSet{cpu::SimdTarget::Avx512, has.avx512_vnni, false, has.avx512_bf16,
                                        has.amx_int8, has.amx_bf16});
    // Packed weights are cached by the name.
    std::set<std::string> names;
    for (const InstructionSet& set : sets) CHECK(names.insert(name_of(set)).second);
    CHECK(names.contains("AVX2 with VNNI") == has.avx_vnni);
    CHECK(names.contains("AVX-512 with VNNI") == has.avx512_vnni);
    CHECK(names.contains("AVX-512 with bf16") == has.avx512_bf16);
    CHECK(names.contains("AVX-512 with AMX") == (has.amx_int8 && has.amx_bf16));
  }
}

TEST_CASE("an extension is not used without the vectors that its routines need") {
  CHECK(name_of(cpu::instruction_sets({.avx2 = true, .avx512_vnni = true, .amx_int8 = true}).back()) ==
        "AVX2");
  CHECK(cpu::instruction_sets({.avx_vnni = true}) == std::vector{InstructionSet()});
}

TEST_CASE("Arm's bf16 does not wait for its integer extensions") {
  CHECK(cpu::instruction_sets({.arm_bf16 = true}).back() == InstructionSet{.has_bf16_dot = true});
}

TEST_CASE("the routines follow the instruction set, and the best is the default") {
  CHECK(cpu::instruction_sets().back() == cpu::routines());
  for (const InstructionSet& set : cpu::instruction_sets()) {
    cpu::choose_instruction_set(set);
    CHECK(cpu::routines().name == name_of(set));
    CHECK((cpu::routines().multiply_pairs != nullptr) == (set.has_bf16_dot || set.has_bf16_tiles));
  }
}

}  // namespace
}  // namespace tickgraph::test
