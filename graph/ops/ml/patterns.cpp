#include <utility>

#include <tickgraph/base/module.h>
#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/ml/patterns.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/graph/regex/regex.h>

namespace tickgraph::op {
namespace {

using Tokens = std::vector<std::string_view>;

std::unique_ptr<Regex> compile_regex(const std::string& pattern) {
  return load_module<RegexModule>("regex").compile(pattern);
}

bool starts_character(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) != 0x80; }

/// Where the character after the one at `position` starts. Past the end, that is one further still.
size_t next_character(std::string_view text, size_t position) {
  ++position;
  while (position < text.size() && !starts_character(text[position])) ++position;
  return position;
}

void add_tokens(const StringTokenize& op, const Regex& regex, std::string_view text, Tokens& tokens) {
  const auto add = [&](std::string_view token) {
    const bool is_long_enough = std::ranges::count_if(token, starts_character) >= op.shortest;
    if (is_long_enough) tokens.push_back(token);
    return is_long_enough;
  };
  for (size_t from = 0; from < text.size();) {
    poll_stop(1000);
    const std::optional<std::string_view> match = regex.find(text, from);
    const size_t start = match ? match->data() - text.data() : text.size();
    if (op.separates) add(text.substr(from, start - from));
    if (!match) return;
    const bool is_taken = op.separates ? !match->empty() : add(*match);
    from = is_taken ? start + match->size() : next_character(text, start);
  }
}

}  // namespace

void StringMatch::fields(FieldVisitor& visit) { visit("pattern", pattern); }

void StringMatch::validate() const { compile_regex(pattern); }

TensorTypes StringMatch::infer(Operands inputs, size_t /*outputs*/) const {
  expect_type(inputs[0], DataType::String, "the input");
  return {{DataType::Bool, inputs[0].shape}};
}

void StringMatch::evaluate(Evaluation& call) const {
  const std::unique_ptr<Regex> regex = compile_regex(pattern);
  std::ranges::transform(call.input(0).span<std::string>(), call.output().data<bool>(),
                         [&](const std::string& text) {
                           poll_stop(1000);
                           return regex->matches_whole(text);
                         });
}

void StringTokenize::fields(FieldVisitor& visit) {
  visit("patterns", patterns);
  visit("separates", separates);
  visit("shortest", shortest);
  visit("marks", marks);
  visit("padding", padding);
}

void StringTokenize::validate() const {
  if (shortest < 1) fail(ErrorCode::InvalidModel, "the shortest token cannot have ", shortest, " characters");
  std::ranges::for_each(patterns, compile_regex);
}

void StringTokenize::evaluate(Evaluation& call) const {
  const Tensor& x = call.input(0);
  expect_type(call.operands()[0], DataType::String, "the input");
  std::vector<Tokens> rows;
  for (const std::string& text : x.span<std::string>()) rows.push_back({text});
  for (const std::string& pattern : patterns) {
    const std::unique_ptr<Regex> regex = compile_regex(pattern);
    for (Tokens& row : rows) {
      for (const std::string_view token : std::exchange(row, {})) add_tokens(*this, *regex, token, row);
    }
  }

  const bool is_marked = marks && !std::ranges::all_of(rows, &Tokens::empty);
  int64_t width = 0;
  for (Tokens& row : rows) {
    if (is_marked) {
      row.insert(row.begin(), "\x02");
      row.emplace_back("\x03");
    }
    width = std::max(width, std::ssize(row));
  }
  Shape shape = x.shape();
  shape.push_back(width);
  const Tensor tokens = call.allocate(DataType::String, shape);
  auto* next = tokens.data<std::string>();
  for (Tokens& row : rows) {
    row.resize(width, padding);
    next = std::ranges::copy(row, next).out;
  }
  call.outputs[0] = tokens;
}

}  // namespace tickgraph::op
