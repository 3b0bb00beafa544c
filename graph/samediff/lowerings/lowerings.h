#pragma once

#include <span>
#include <string_view>

#include <tickgraph/graph/samediff/call.h>

namespace tickgraph::samediff {

/// An op's name, and the function that gives its one output or all of them.
class ImportRule {
 public:
  template <class Function>
  constexpr ImportRule(std::string_view name, Function function) : name_(name) {
    if constexpr (std::is_same_v<std::invoke_result_t<Function, const Call&>, Term>) {
      one_ = function;
    } else {
      all_ = function;
    }
  }

  std::string_view name() const { return name_; }
  Terms operator()(const Call& call) const { return one_ != nullptr ? Terms{one_(call)} : all_(call); }

 private:
  std::string_view name_;
  Term (*one_)(const Call&) = nullptr;
  Terms (*all_)(const Call&) = nullptr;
};
using ImportRules = std::span<const ImportRule>;

/// Null for an op that has none.
const ImportRule* find_lowering(const OpName& op);
std::vector<std::string_view> custom_op_names();
/// Whether it works on a TensorArray.
bool is_list_op(const OpName& op);
/// Whether its outputs only serve to order other nodes.
bool gives_token(const OpName& op);

// Legacy ops.
ImportRules transform_lowerings();
ImportRules pairwise_lowerings();
ImportRules patch_lowerings();
ImportRules reduction_lowerings();
ImportRules random_lowerings();
// Custom ops, but for those that are a legacy op under another name.
ImportRules indexing_lowerings();
ImportRules layer_lowerings();
ImportRules list_lowerings();
ImportRules recurrent_lowerings();
ImportRules shape_lowerings();

// Parts that several files share.
inline Term same(Term x) { return x; }
inline Term square(Term x) { return x * x; }
inline Term is_nan(Term x) { return elementwise(ScalarOp::IsNan, x); }
inline Term is_infinite(Term x) { return elementwise(ScalarOp::IsInf, x); }
inline Term is_not_finite(Term x) { return is_nan(x) | is_infinite(x); }
inline Term is_finite(Term x) { return ~is_not_finite(x); }
inline Term is_positive(Term x) { return less(0, x); }
inline Term is_negative(Term x) { return less(x, 0); }
inline Term truth(Term x) { return cast(x, DataType::Bool); }
inline Term flattened(Term x) { return reshape(x, {-1}); }
inline Term leaky(Term x, Number slope) { return select(less(x, 0), x * slope, x); }
inline Term safe_divide(Term a, Term b) { return select(equal(b, 0), 0, a / select(equal(b, 0), 1, b)); }
/// One of SameDiff's numbered conditions.
Term matches(Term x, double mode, double compared, double epsilon);
/// Tests the operand against the first real, within the second, for the condition that the third names.
inline Term test_operand(const Call& call) {
  return matches(call.operand(), call.real(2), call.real(0), call.real(1));
}
/// The regularised incomplete gamma function, from 0 to the bound or from there up.
Term incomplete_gamma(Term order, Term bound, bool upper);
/// Makes one leading axis of these, in the order given.
Term merge_in_front(Term x, const std::vector<int64_t>& axes);

}  // namespace tickgraph::samediff
