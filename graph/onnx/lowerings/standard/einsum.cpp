#include <cctype>

#include <tickgraph/graph/onnx/lowerings/lowerings.h>

namespace tickgraph::onnx_import {
namespace {

/// A tensor whose last axes have these labels. With `ellipsis`, any number of others come before them.
struct Labelled {
  Term term;
  std::string labels;
  bool ellipsis = false;
};

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

/// The labels that `others` has, or lacks.
std::string among(std::string labels, std::string_view others, bool wanted = true) {
  std::erase_if(labels, [&](char label) { return has(others, label) != wanted; });
  return labels;
}

/// The labels before and after the ellipsis.
std::pair<std::string, std::string> parse_subscript(const std::string& subscript) {
  const size_t dots = subscript.find("...");
  std::pair<std::string, std::string> parts{"", subscript};
  if (dots != std::string::npos) parts = {subscript.substr(0, dots), subscript.substr(dots + 3)};
  const std::string labels = parts.first + parts.second;
  if (labels.size() > kMaxRank ||
      !std::ranges::all_of(labels, [](unsigned char c) { return std::isalpha(c) != 0; })) {
    fail(ErrorCode::InvalidModel, "the equation has '", subscript, "', expected up to ", kMaxRank,
         " letters and one '...'");
  }
  return parts;
}

/// The sizes of `count` axes that are followed by `after` more.
Term trailing(Term x, size_t count, size_t after) {
  if (count == 0) return Ints{}.beside(x);
  return shape(x, -static_cast<int64_t>(count + after),
               after == 0 ? INT64_MAX : -static_cast<int64_t>(after));
}
Term leading(Term x, size_t left_out) {
  return shape(x, 0, left_out == 0 ? INT64_MAX : -static_cast<int64_t>(left_out));
}
Term product_of(Term sizes) { return reduce(op::ReduceKind::Prod, sizes, {0}); }

void swap_labels(Labelled& x, size_t a, size_t b) {
  x.term = swap_axes(x.term, static_cast<int64_t>(a) - std::ssize(x.labels),
                     static_cast<int64_t>(b) - std::ssize(x.labels));
  std::swap(x.labels[a], x.labels[b]);
}

Term arranged(Labelled x, const std::string& order) {
  for (size_t i = 0; i < order.size(); ++i) swap_labels(x, i, x.labels.find(order[i], i));
  return x.term;
}

/// A label that occurs twice selects a diagonal, which is every (n + 1)th entry of the two axes as one.
void take_diagonals(Labelled& x) {
  for (size_t i = 0; i < x.labels.size();) {
    const char label = x.labels[i];
    if (x.labels.rfind(label) == i) {
      ++i;
      continue;
    }
    swap_labels(x, x.labels.rfind(label), x.labels.size() - 1);
    swap_labels(x, i, x.labels.size() - 2);
    const Term n = dim(x.term, -1);
    x.term = gather(reshape(x.term, {leading(x.term, 2), n * n}), iota(n) * (n + 1), -1);
    x.labels.pop_back();
  }
}

Labelled read_operand(Term term, const std::string& subscript) {
  const auto [before, after] = parse_subscript(subscript);
  Labelled x{term, after + before, has(subscript, '.')};
  for (size_t i = 0; i < before.size(); ++i) x.term = move_first_axis(x.term, -1);
  take_diagonals(x);
  return x;
}

Labelled summed(const Labelled& x, const std::string& kept) {
  std::vector<int64_t> axes;
  for (int64_t i = 0; i < std::ssize(x.labels); ++i) {
    if (!has(kept, x.labels[i])) axes.push_back(i - std::ssize(x.labels));
  }
  return {axes.empty() ? x.term : reduce(op::ReduceKind::Sum, x.term, axes, false), among(x.labels, kept),
          x.ellipsis};
}

/// One batched matrix product, over the labels that both have and that are not `kept`.
Labelled contract(const Labelled& a, const Labelled& b, const std::string& kept) {
  const std::string batch = among(among(a.labels, b.labels), kept);
  const std::string inner = among(among(a.labels, b.labels), kept, false);
  const std::string rows = among(a.labels, b.labels, false);
  const std::string columns = among(b.labels, a.labels, false);
  const auto matrices = [&](const Labelled& x, const std::string& first, const std::string& second) {
    const Term term = arranged(x, batch + first + second);
    const Term first_sizes = trailing(term, first.size(), second.size());
    const Term second_sizes = trailing(term, second.size(), 0);
    const Term joined = reshape(term, {leading(term, first.size() + second.size()), product_of(first_sizes),
                                       product_of(second_sizes)});
    return Terms{joined, first_sizes, second_sizes};
  };
  const Terms left = matrices(a, rows, inner);
  const Terms right = matrices(b, inner, columns);
  const Term product = matmul(left[0], right[0]);
  return {reshape(product, {leading(product, 2), left[1], right[2]}), batch + rows + columns,
          a.ellipsis || b.ellipsis};
}

/// The labels that occur once, in alphabetical order.
std::string implied_result(const std::string& left_side) {
  std::string labels = left_side;
  std::erase_if(labels,
                [&](char label) { return has(".,", label) || std::ranges::count(left_side, label) > 1; });
  std::ranges::sort(labels);
  return "..." + labels;
}

Term einsum(const Call& call) {
  std::string equation = call.string("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string rest = equation.substr(0, arrow) + ',';
  const std::string result = arrow == std::string::npos ? implied_result(rest) : equation.substr(arrow + 2);
  const auto [before, after] = parse_subscript(result);
  const std::string wanted = after + before;
  if (std::ranges::count(rest, ',') != std::ssize(call.inputs())) {
    fail(ErrorCode::InvalidModel, "the equation '", equation, "' does not fit ", call.inputs().size(),
         " inputs");
  }

  Labelled total;
  for (size_t i = 0; i < call.inputs().size(); ++i) {
    const Labelled operand = read_operand(call.input(i), rest.substr(0, rest.find(',')));
    rest.erase(0, rest.find(',') + 1);
    const Labelled next = summed(operand, text(wanted, rest, total.labels));
    total = i == 0 ? next : contract(total, next, wanted + rest);
  }
  if (total.labels.size() != wanted.size()) {
    fail(ErrorCode::InvalidModel, "the result of '", equation,
         "' repeats a label, or has one that no input has");
  }
  Term y = arranged(total, wanted);
  if (total.ellipsis && !has(result, '.'))
    y = reduce(op::ReduceKind::Sum, y, iota(shape(leading(y, wanted.size()))), false);
  for (size_t i = 0; i < before.size(); ++i) y = move_axis_first(y, -1);
  return y;
}

constexpr ImportRule kEinsumLowerings[] = {{"Einsum", einsum}};

}  // namespace

ImportRules einsum_lowerings() { return kEinsumLowerings; }

}  // namespace tickgraph::onnx_import
