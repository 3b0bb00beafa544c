#include <cmath>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/lanes.h>
#include <tickgraph/graph/ops/math/cumulative.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

/// A number that is held as its logarithm.
struct Logarithm {
  explicit Logarithm(double logarithm) : value(logarithm) {}
  explicit operator double() const { return value; }
  Logarithm operator*(Logarithm other) const { return Logarithm(value + other.value); }
  Logarithm operator+(Logarithm other) const {
    // The difference of two equal infinities would be NaN.
    const double gap = value == other.value ? 0 : std::fabs(value - other.value);
    return Logarithm(std::max(value, other.value) + std::log1p(std::exp(-gap)));
  }

  double value;
};

/// Totals are kept as `Total`, which is unsigned for integers so that they wrap.
template <class Total, class T>
std::vector<T> accumulate(const Cumulative& op, const Lanes& lanes, std::vector<T> values, Total start) {
  for (int64_t lane = 0; lane < lanes.count() && !values.empty(); ++lane) {
    poll_stop(10 * lanes.length());
    Total total = start;
    for (int64_t i = 0; i < lanes.length(); ++i) {
      T& value = values[lanes.at(lane, op.reverse ? lanes.length() - 1 - i : i)];
      const Total next = op.product ? total * static_cast<Total>(value) : total + static_cast<Total>(value);
      value = static_cast<T>(op.exclusive ? total : next);
      total = next;
    }
  }
  return values;
}

}  // namespace

void Cumulative::fields(FieldVisitor& visit) {
  visit("product", product);
  visit("exclusive", exclusive);
  visit("reverse", reverse);
  visit("logarithmic", logarithmic);
}

void Cumulative::validate() const {
  if (logarithmic && product) fail(ErrorCode::InvalidModel, "only a sum can be logarithmic");
}

TensorTypes Cumulative::infer(Operands inputs, size_t /*outputs*/) const {
  if (!is_float(inputs[0].type) && !is_integer(inputs[0].type)) {
    fail(ErrorCode::RunFailed, "expected numbers, got ", inputs[0]);
  }
  if (logarithmic) expect_float(inputs[0], "the input");
  if (!is_integer(inputs[1].type) || tickgraph::product(inputs[1].shape) != 1) {
    fail(ErrorCode::RunFailed, "expected one integer as the axis, got ", inputs[1]);
  }
  // An empty result is never computed, so this is the only place to refuse its axis.
  if (inputs[1].constant.defined()) resolve_axis(inputs[1].integers().front(), inputs[0].rank());
  return {{inputs[0].type, inputs[0].shape}};
}

void Cumulative::evaluate(Evaluation& call) const {
  const Tensor& x = call.input(0);
  const Lanes lanes(x.shape(), resolve_axis(read_integer(call.input(1), 0), x.rank()));
  const int start = product ? 1 : 0;
  if (logarithmic) {
    write_reals(call.output(), accumulate(*this, lanes, to_reals(x), Logarithm(-INFINITY)));
  } else if (is_float(x.type())) {
    write_reals(call.output(), accumulate<double>(*this, lanes, to_reals(x), start));
  } else {
    write_integers(call.output(), accumulate<uint64_t>(*this, lanes, to_integers(x), start));
  }
}

}  // namespace tickgraph::op
