#include <climits>
#include <clocale>
#include <cwchar>
#include <cwctype>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/ml/strings.h>

namespace tickgraph::op {
namespace {

constexpr std::string_view kWhiteSpace = " \t\n\v\f\r";

void expect_strings(DataType type) {
  if (type != DataType::String) fail(ErrorCode::RunFailed, "expected strings, got ", type);
}

std::vector<std::string_view> pieces_of(const StringSplit& op, std::string_view rest) {
  const bool on_spaces = op.delimiter.empty();
  if (on_spaces) rest = rest.substr(0, rest.find_last_not_of(kWhiteSpace) + 1);
  std::vector<std::string_view> pieces;
  while (!(on_spaces && rest.empty())) {
    if (on_spaces) rest.remove_prefix(rest.find_first_not_of(kWhiteSpace));
    const size_t end = std::ssize(pieces) == op.most_splits ? std::string_view::npos
                       : on_spaces                          ? rest.find_first_of(kWhiteSpace)
                                                            : rest.find(op.delimiter);
    pieces.push_back(rest.substr(0, end));
    if (end == std::string_view::npos) break;
    rest.remove_prefix(end + op.delimiter.size());
  }
  return pieces;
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
  if (inputs[0].shape != inputs[1].shape) fail(ErrorCode::RunFailed, "expected one shape, got ", inputs);
  return {{DataType::String, inputs[0].shape}};
}

void StringConcat::evaluate(Evaluation& call) const {
  std::ranges::transform(call.input(0).span<std::string>(), call.input(1).span<std::string>(),
                         call.output().data<std::string>(), std::plus());
}

void StringSplit::fields(FieldVisitor& visit) {
  visit("delimiter", delimiter);
  visit("most_splits", most_splits);
}

void StringSplit::evaluate(Evaluation& call) const {
  const Tensor& x = call.input(0);
  expect_strings(x.type());
  const Tensor counts = call.allocate(DataType::Int64, x.shape());
  std::vector<std::vector<std::string_view>> rows;
  int64_t width = 0;
  for (int64_t i = 0; i < x.elements(); ++i) {
    poll_stop(1000);
    rows.push_back(pieces_of(*this, x.data<std::string>()[i]));
    counts.data<int64_t>()[i] = std::ssize(rows.back());
    width = std::max(width, std::ssize(rows.back()));
  }
  Shape shape = x.shape();
  shape.push_back(width);
  const Tensor pieces = call.allocate(DataType::String, shape);
  for (int64_t i = 0; i < x.elements(); ++i)
    std::ranges::copy(rows[i], pieces.data<std::string>() + i * width);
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
