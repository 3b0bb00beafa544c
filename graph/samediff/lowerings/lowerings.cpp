#include <tickgraph/graph/samediff/lowerings/lowerings.h>

namespace tickgraph::samediff {
namespace {

/// A custom op that computes what a legacy op does.
struct LegacyAlias {
  std::string_view custom;
  std::string_view legacy;
  Family family = Family::Pairwise;
};

// clang-format off
constexpr LegacyAlias kLegacyAliases[] = {
    {"add", "Add"}, {"subtract", "Subtract"}, {"multiply", "Multiply"}, {"divide", "Divide"},
    {"realdiv", "Divide"}, {"divide_no_nan", "DivideNoNan"}, {"reversedivide", "ReverseDivide"},
    {"reversesubtract", "ReverseSubtract"}, {"squaredsubtract", "SquaredSubtract"}, {"floordiv", "FloorDiv"},
    {"floormod", "FloorMod"}, {"mod", "Mod"}, {"truncatediv", "TruncateDiv"}, {"maximum", "Max"},
    {"minimum", "Min"}, {"Pow", "Pow"}, {"tf_atan2", "Atan2"},
    {"less", "LessThan"}, {"less_equal", "LessThanOrEqual"}, {"greater", "GreaterThan"},
    {"greater_equal", "GreaterThanOrEqual"}, {"equals", "EqualTo"}, {"not_equals", "NotEqualTo"},
    {"boolean_and", "And"}, {"boolean_or", "Or"}, {"boolean_xor", "Xor"}, {"boolean_not", "Not"},
    {"relu", "RELU"}, {"relu6", "RELU6"}, {"lrelu", "LeakyRELU"}, {"elu", "ELU"}, {"selu", "SELU"},
    {"sigmoid", "Sigmoid"}, {"hardsigmoid", "HardSigmoid"}, {"tanh", "Tanh"}, {"hardtanh", "HardTanh"},
    {"softplus", "SoftPlus"}, {"softsign", "SoftSign"}, {"square", "Square"}, {"cube", "Cube"},
    {"Floor", "Floor"}, {"rint", "Rint"}, {"clipbyvalue", "ClipByValue"}, {"softmax", "SoftMax"},
    {"log_softmax", "LogSoftMax"}, {"ones_as", "Ones"},
    {"reduce_sum", "Sum", Family::Reduction}, {"reduce_mean", "Mean", Family::Reduction},
    {"reduce_max", "Max", Family::Reduction}, {"reduce_min", "Min", Family::Reduction},
    {"reduce_prod", "Prod", Family::Reduction}, {"reduce_variance", "Variance", Family::Reduction},
    {"reduce_stdev", "StandardDeviation", Family::Reduction}, {"reduce_norm1", "Norm1", Family::Reduction},
    {"reduce_norm2", "Norm2", Family::Reduction}, {"reduce_norm_max", "NormMax", Family::Reduction},
    {"reduce_sqnorm", "SquaredNorm", Family::Reduction}, {"reduce_logsumexp", "LogSumExp", Family::Reduction},
    {"argmax", "IndexMax", Family::Reduction}, {"argmin", "IndexMin", Family::Reduction},
    {"lin_space", "Linspace", Family::Random}, {"dropout", "DropOut", Family::Random},
};
// clang-format on

std::vector<ImportRules> tables_of(Family family) {
  switch (family) {
    case Family::Transform:
    case Family::Scalar:
    case Family::Broadcast:
    case Family::Pairwise:
      return {transform_lowerings(), pairwise_lowerings(), patch_lowerings(), random_lowerings()};
    case Family::Reduction: return {reduction_lowerings()};
    case Family::Random: return {random_lowerings()};
    case Family::Custom:
      return {indexing_lowerings(), layer_lowerings(), list_lowerings(), recurrent_lowerings(),
              shape_lowerings()};
    default: return {};
  }
}

const ImportRule* find_in(Family family, std::string_view name) {
  for (const ImportRules table : tables_of(family)) {
    if (const auto found = std::ranges::find(table, name, &ImportRule::name); found != table.end())
      return &*found;
  }
  return nullptr;
}

}  // namespace

const ImportRule* find_lowering(const OpName& op) {
  const LegacyAlias* alias = std::ranges::find(kLegacyAliases, op.name, &LegacyAlias::custom);
  if (op.family == Family::Custom && alias != std::end(kLegacyAliases))
    return find_in(alias->family, alias->legacy);
  return find_in(op.family, op.name);
}

std::vector<std::string_view> custom_op_names() {
  std::vector<std::string_view> names;
  for (const LegacyAlias& alias : kLegacyAliases) names.push_back(alias.custom);
  for (const ImportRules table : tables_of(Family::Custom)) {
    for (const ImportRule& lowering : table) names.push_back(lowering.name());
  }
  return names;
}

bool is_list_op(const OpName& op) { return op.name.ends_with("_list"); }

bool gives_token(const OpName& op) {
  constexpr std::string_view kOps[] = {"noop", "create_list", "write_list", "scatter_list", "split_list"};
  return std::ranges::count(kOps, op.name) > 0;
}

}  // namespace tickgraph::samediff
