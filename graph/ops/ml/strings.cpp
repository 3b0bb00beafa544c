#include <climits>
#include <clocale>
#include <cwchar>
#include <cwctype>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/ml/strings.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/graph/ops/strided.h>

namespace tickgraph::op {
namespace {

bool is_white_space(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }

void expect_strings(DataType type) {
  if (type != DataType::String) fail(ErrorCode::RunFailed, "expected strings, got ", type);
}

/// Gives how many it added.
int64_t add_pieces(const StringSplit& op, std::string_view rest, std::vector<std::string_view>& pieces) {
  const bool on_spaces = op.delimiter.empty();
  while (on_spaces && !rest.empty() && is_white_space(rest.back())) rest.remove_suffix(1);
  if (on_spaces && rest.empty()) return 0;
  for (int64_t splits = 0;; ++splits) {
    while (on_spaces && is_white_space(rest.front())) rest.remove_prefix(1);
    size_t end = rest.size();
    if (splits != op.most_splits) {
      end = on_spaces ? std::ranges::find_if(rest, [](char letter) { return is_white_space(letter); }) -
                            rest.begin()
                      : std::min(rest.find(op.delimiter), end);
    }
    pieces.push_back(rest.substr(0, end));
    if (end == rest.size()) return splits + 1;
    rest.remove_prefix(end + op.delimiter.size());
  }
}

/// Makes the C library read text as UTF-8, on this thread alone.
class Utf8Locale {
 public:
  Utf8Locale() {
    static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    if (utf8 == nullptr) fail(ErrorCode::Unsupported, "this system has no C.UTF-8 locale");
    previous_ = uselocale(utf8);
  }
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() { uselocale(previous_); }

 private:
  locale_t previous_;
};

std::string with_case(std::string_view rest, bool upper) {
  std::string result;
  std::mbstate_t state{};
  std::array<char, MB_LEN_MAX> bytes{};
  while (!rest.empty()) {
    wchar_t letter = 0;
    const size_t length = std::mbrtowc(&letter, rest.data(), rest.size(), &state);
    if (length > rest.size()) fail(ErrorCode::RunFailed, "a string is not valid UTF-8");
    const auto changed = static_cast<wchar_t>(upper ? std::towupper(letter) : std::towlower(letter));
    result.append(bytes.data(), std::wcrtomb(bytes.data(), changed, &state));
    rest.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

}  // namespace

TensorTypes StringConcat::infer(Operands inputs, size_t /*outputs*/) const {
  for (const Operand& input : inputs) expect_strings(input.type);
  return {{DataType::String, broadcast_shapes(inputs[0].shape, inputs[1].shape)}};
}

void StringConcat::evaluate(Evaluation& call) const {
  const Tensor& out = call.output();
  const Tensor starts = broadcast_to(call.input(0), out.shape());
  const Tensor ends = broadcast_to(call.input(1), out.shape());
  for (int64_t i = 0; i < out.elements(); ++i)
    out.data<std::string>()[i].assign(starts.data<std::string>()[i]).append(ends.data<std::string>()[i]);
}

void StringSplit::fields(FieldVisitor& visit) {
  visit("delimiter", delimiter);
  visit("most_splits", most_splits);
}

void StringSplit::evaluate(Evaluation& call) const {
  const Tensor& x = call.input(0);
  expect_strings(x.type());
  const Tensor counts = call.allocate(DataType::Int64, x.shape());
  std::vector<std::string_view> found;
  int64_t width = 0;
  for (int64_t i = 0; i < x.elements(); ++i) {
    poll_stop(1000);
    counts.data<int64_t>()[i] = add_pieces(*this, x.data<std::string>()[i], found);
    width = std::max(width, counts.data<int64_t>()[i]);
  }
  Shape shape = x.shape();
  shape.push_back(width);
  const Tensor pieces = call.allocate(DataType::String, shape);
  auto next = found.begin();
  for (int64_t i = 0; i < x.elements(); ++i)
    next = std::ranges::copy_n(next, counts.data<int64_t>()[i], pieces.data<std::string>() + i * width).in;
  call.outputs[0] = pieces;
  if (call.outputs.size() > 1) call.outputs[1] = counts;
}

void StringCase::fields(FieldVisitor& visit) { visit("upper", upper); }

TensorTypes StringCase::infer(Operands inputs, size_t /*outputs*/) const {
  expect_strings(inputs[0].type);
  return {{DataType::String, inputs[0].shape}};
}

void StringCase::evaluate(Evaluation& call) const {
  const Utf8Locale locale;
  std::ranges::transform(call.input(0).span<std::string>(), call.output().data<std::string>(),
                         [&](const std::string& word) { return with_case(word, upper); });
}

}  // namespace tickgraph::op
