#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/custom.h>
#include <tickgraph/graph/ops/dataflow.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/registry.h>
#include <tickgraph/runtime/api/internal/make_op.h>

namespace tickgraph::api {
namespace {

/// Writes a caller's attributes, which are all lists or tensors, to an op's fields.
class FieldSetter final : public FieldVisitor {
 public:
  explicit FieldSetter(const ForeignAttributes& given) : given_(given) {}

  void operator()(std::string_view name, int64_t& value) override { set_one(name, value, "an integer"); }
  void operator()(std::string_view name, double& value) override { set_one(name, value, "a number"); }
  void operator()(std::string_view name, std::string& value) override { set_one(name, value, "a string"); }
  void operator()(std::string_view name, std::vector<int64_t>& value) override {
    set(name, value, "integers");
  }
  void operator()(std::string_view name, std::vector<double>& value) override { set(name, value, "numbers"); }
  void operator()(std::string_view name, std::vector<std::string>& value) override {
    set(name, value, "strings");
  }
  void operator()(std::string_view name, Tensor& value) override { set(name, value, "a tensor"); }

  void check_all_were_used() const {
    for (const auto& [name, value] : given_) {
      if (std::ranges::count(fields_, name) == 0)
        fail(ErrorCode::InvalidArgument, "there is no attribute '", name, "', only ", fields_);
    }
  }

 private:
  [[noreturn]] static void refuse(std::string_view name, const char* expected) {
    fail(ErrorCode::InvalidArgument, "attribute '", name, "' must be ", expected);
  }

  template <class T>
  void set(std::string_view name, T& value, const char* expected) {
    fields_.emplace_back(name);
    const auto found = std::ranges::find(given_, name, &ForeignAttributes::value_type::first);
    if (found == given_.end()) return;
    if constexpr (std::is_same_v<T, std::vector<double>>) {
      if (const auto* integers = std::get_if<std::vector<int64_t>>(&found->second))
        return value.assign(integers->begin(), integers->end());
    }
    if (!std::holds_alternative<T>(found->second)) refuse(name, expected);
    value = std::get<T>(found->second);
  }

  template <class T>
  void set_one(std::string_view name, T& value, const char* expected) {
    std::vector<T> list{value};
    set(name, list, expected);
    if (list.size() != 1) refuse(name, expected);
    value = std::move(list.front());
  }

  const ForeignAttributes& given_;
  std::vector<std::string> fields_;
};

Op default_op(std::string_view name) {
  const auto function = std::ranges::find(scalar_ops(), name, &ScalarInfo::name);
  if (function != scalar_ops().end()) return op::Elementwise{function->op};
  if (name == op::Switch::kTraits.name) return op::Switch{};
  if (name == op::Merge::kTraits.name) return op::Merge{};
  const Op* found = find_op(name);
  if (found == nullptr) fail(ErrorCode::InvalidArgument, "there is no such op");
  if (found->is<op::Branch>() || found->is<op::Loop>() || found->is<op::Custom>())
    fail(ErrorCode::InvalidArgument, "this op is not added by name");
  return *found;
}

}  // namespace

Op make_op(std::string_view name, const ForeignAttributes& attributes) {
  FieldSetter setter(attributes);
  Op op = default_op(name).visit_fields(setter);
  setter.check_all_were_used();
  op.validate();
  return op;
}

}  // namespace tickgraph::api
