// Files hold ops, attributes and functions by name, which `flatc --conform` cannot see.

#include <set>
#include <sstream>

#include <tickgraph/graph/ops/math/scalar.h>
#include <tickgraph/graph/ops/registry.h>
#include <tickgraph/tests/graph/support/graph_support.h>

namespace tickgraph::test {
namespace {

/// A line for each op, for each attribute with its kind and default, and for each element-wise function.
class StoredNames final : FieldVisitor {
 public:
  StoredNames() {
    for (const Op& op : registered_ops()) {
      op_ = op.name();
      lines.emplace(op_);
      op.visit_fields(*this);
    }
    for (const ScalarInfo& function : scalar_ops()) lines.insert(text("function ", function.name));
  }

  std::set<std::string> lines;

 private:
  template <class T>
  void add(std::string_view name, std::string_view kind, const T& value) {
    lines.insert(text(op_, '.', name, ' ', kind, " (", value, ')'));
  }
  void operator()(std::string_view name, int64_t& value) override { add(name, "integer", value); }
  void operator()(std::string_view name, double& value) override { add(name, "real", value); }
  void operator()(std::string_view name, std::string& value) override { add(name, "text", value); }
  void operator()(std::string_view name, std::vector<int64_t>& value) override {
    add(name, "integers", value);
  }
  void operator()(std::string_view name, std::vector<double>& value) override { add(name, "reals", value); }
  void operator()(std::string_view name, std::vector<std::string>& value) override {
    add(name, "texts", value);
  }
  void operator()(std::string_view name, Tensor&) override { add(name, "tensor", ""); }

  std::string_view op_;
};

}  // namespace

TEST_CASE("Every name and default of version 1 still stands") {
  const StoredNames current;
  std::istringstream promised(read_file("tests/graph/version_1/names.txt"));
  size_t count = 0;
  for (std::string line; std::getline(promised, line); ++count) {
    INFO(line);
    CHECK(current.lines.contains(line));
  }
  CHECK(count > 100);
}

}  // namespace tickgraph::test
