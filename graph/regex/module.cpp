#include <re2/re2.h>

#include <tickgraph/base/error.h>
#include <tickgraph/base/module.h>
#include <tickgraph/graph/regex/regex.h>

namespace tickgraph {
namespace {

class Re2Regex final : public Regex {
 public:
  explicit Re2Regex(const std::string& pattern) : compiled_(pattern, options()) {
    if (!compiled_.ok())
      fail(ErrorCode::InvalidModel, "'", pattern, "' is not a regular expression: ", compiled_.error());
  }

  bool matches_whole(std::string_view text) const override { return RE2::FullMatch(text, compiled_); }

  std::optional<std::string_view> find(std::string_view text, size_t from) const override {
    std::string_view match;
    if (!compiled_.Match(text, from, text.size(), RE2::UNANCHORED, &match, 1)) return std::nullopt;
    return match;
  }

 private:
  static RE2::Options options() {
    RE2::Options options(RE2::Quiet);
    options.set_longest_match(true);
    return options;
  }

  RE2 compiled_;
};

std::unique_ptr<Regex> compile(const std::string& pattern) { return std::make_unique<Re2Regex>(pattern); }

}  // namespace
}  // namespace tickgraph

const tickgraph::ModuleEntry* tickgraph_module() {
  static constexpr tickgraph::RegexModule kFunctions{tickgraph::compile};
  static const tickgraph::ModuleEntry entry{.functions = &kFunctions};
  return &entry;
}
