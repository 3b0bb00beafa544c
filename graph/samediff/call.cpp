#include <utility>

#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/samediff/call.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::samediff {
namespace {

int64_t clamped(int64_t value) { return std::clamp(value, -2 * kMaxElements, 2 * kMaxElements); }

}  // namespace

Call::Call(const SourceNode& source, bool floats_only, GraphBuilder& builder, std::vector<Input> inputs,
           size_t named_outputs)
    : source_(source),
      floats_only_(floats_only),
      builder_(builder),
      inputs_(std::move(inputs)),
      named_outputs_(named_outputs),
      read_(inputs_.size()) {}

Term Call::input(size_t index) const {
  if (!has(index)) fail(ErrorCode::InvalidModel, "input ", index, " is missing");
  read_[index] = true;
  return inputs_[index].term;
}

Terms Call::inputs() const {
  Terms all;
  for (size_t index = 0; has(index); ++index) all.push_back(input(index));
  return all;
}

Term Call::operand() const {
  const DataType type = output_type(DataType::Undefined);
  return source_.op.gives_float && is_float(type) ? cast(input(0), type) : input(0);
}

std::vector<int64_t> Call::fixed(size_t index) const {
  const Term given = sizes(index);
  const Tensor value = stored(index);
  if (!value.defined() || value.type() == DataType::String)
    fail(ErrorCode::Unsupported, "an input ", index, " that is not a number stored in the file");
  if (std::cmp_greater(value.elements(), 2 * kMaxRank))
    fail(ErrorCode::InvalidModel, "input ", index, " is ", value, ", expected a short list");
  std::vector<int64_t> values = to_integers(value);
  const op::Assert unchanged{text("input ", index, " must keep its stored value ", values)};
  checks_.push_back(emit(unchanged, {equal(given, ints(values))}).id());
  std::ranges::transform(values, values.begin(), clamped);
  return values;
}

int64_t Call::fixed_integer(size_t index) const {
  const std::vector<int64_t> values = fixed(index);
  if (values.size() != 1)
    fail(ErrorCode::InvalidModel, "input ", index, " is ", values, ", expected one number");
  return values.front();
}

std::vector<ValueId> Call::unread() const {
  std::vector<ValueId> values = checks_;
  for (size_t index = 0; has(index); ++index) {
    if (!read_[index]) values.push_back(inputs_[index].term.id());
  }
  return values;
}

int64_t Call::integer(size_t index) const {
  if (!has_integer(index)) fail(ErrorCode::InvalidModel, "integer argument ", index, " is missing");
  return clamped(source_.integers[index]);
}

std::vector<int64_t> Call::integers(size_t first, size_t count) const {
  std::vector<int64_t> values;
  values.reserve(std::min(count, source_.integers.size()));
  for (size_t i = 0; i < count; ++i) values.push_back(integer(first + i));
  return values;
}

std::vector<int64_t> Call::integers_from(size_t first) const {
  return integers(first, has_integer(first) ? source_.integers.size() - first : 0);
}

size_t Call::choice(size_t index, size_t count, std::string_view what) const {
  const int64_t value = integer(index, 0);
  if (value < 0 || std::cmp_greater_equal(value, count)) fail(ErrorCode::Unsupported, what, ' ', value);
  return value;
}

double Call::real(size_t index) const {
  if (!has_real(index)) fail(ErrorCode::InvalidModel, "real argument ", index, " is missing");
  return source_.reals[index];
}

int64_t Call::whole_real(size_t index) const {
  const double value = real(index);
  if (value >= 0 && value <= kMaxElements) return static_cast<int64_t>(value);
  fail(ErrorCode::InvalidModel, "real argument ", index, " is ", value, ", expected a size");
}

bool Call::flag(size_t index, bool fallback) const {
  return index < source_.flags.size() ? source_.flags[index] != 0 : fallback;
}

size_t Call::output_count(size_t index) const {
  const int64_t count = integer(index);
  if (count < 1 || std::cmp_greater(count, std::max(named_outputs_, kMostUnnamedOutputs)))
    fail(ErrorCode::InvalidModel, "it cannot have ", count, " outputs");
  return count;
}

DataType Call::output_type(DataType fallback, size_t output) const {
  const DataType hint = to_data_type(output < source_.output_types.size() ? source_.output_types[output] : 0);
  return hint == DataType::Undefined ? fallback : hint;
}

}  // namespace tickgraph::samediff
