#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace tickgraph {

/// A regular expression over UTF-8 text, in RE2's syntax. A search takes time in proportion to the text.
class Regex {
 public:
  virtual ~Regex() = default;
  virtual bool matches_whole(std::string_view text) const = 0;
  /// The longest of the first matches that start at `from` or later, as a part of `text`.
  virtual std::optional<std::string_view> find(std::string_view text, size_t from) const = 0;
};

/// The functions of the `regex` module, which keeps RE2 and its libraries out of libtickgraph.
struct RegexModule {
  /// Throws InvalidModel, with the reason, for a pattern that is not valid.
  std::unique_ptr<Regex> (*compile)(const std::string& pattern);
};

}  // namespace tickgraph
