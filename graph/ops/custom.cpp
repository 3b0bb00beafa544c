#include <array>

#include <tickgraph/graph/ops/custom.h>

namespace tickgraph::op {
namespace {

/// Files store `kind`, which is the alternative's index.
ForeignAttribute empty_attribute(int64_t kind) {
  const std::array<ForeignAttribute, std::variant_size_v<ForeignAttribute>> kinds{int64_t{},
                                                                                  double{},
                                                                                  std::string(),
                                                                                  std::vector<int64_t>(),
                                                                                  std::vector<double>(),
                                                                                  std::vector<std::string>(),
                                                                                  Tensor()};
  if (kind < 0 || kind >= std::ssize(kinds))
    fail(ErrorCode::InvalidModel, "a custom op's attribute has the unknown kind ", kind);
  return kinds[kind];
}

const CustomKernel& kernel_of(const Custom& op) {
  if (!op.kernel) fail(ErrorCode::Unsupported, "the custom op ", op.domain, ':', op.name, " was not given");
  return *op.kernel;
}

}  // namespace

void Custom::fields(FieldVisitor& visit) {
  visit("domain", domain);
  visit("name", name);
  std::vector<std::string> names;
  std::vector<int64_t> kinds;
  for (const auto& [key, value] : named_attributes) {
    names.push_back(key);
    kinds.push_back(static_cast<int64_t>(value.index()));
  }
  visit("attribute_names", names);
  visit("attribute_kinds", kinds);
  if (names.size() != kinds.size())
    fail(ErrorCode::InvalidModel, "a custom op lists ", names.size(), " attributes and ", kinds.size(),
         " kinds");

  named_attributes.resize(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    auto& [key, value] = named_attributes[i];
    key = names[i];
    if (std::cmp_not_equal(value.index(), kinds[i])) value = empty_attribute(kinds[i]);
    std::visit([&](auto& content) { visit(text("attribute_", i), content); }, value);
  }
}

TensorTypes Custom::infer(Operands inputs, size_t outputs) const {
  return kernel_of(*this).infer(inputs, outputs);
}

void Custom::evaluate(Evaluation& call) const { kernel_of(*this).compute(call.inputs, call.outputs); }

}  // namespace tickgraph::op
