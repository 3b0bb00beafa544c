#include <cmath>
#include <random>

#include <tickgraph/base/text.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/tests/support/support.h>

namespace tickgraph::test {

std::string tensor_mismatch(const Tensor& actual, const Tensor& expected, double rtol, double atol) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return text("got ", actual, ", expected ", expected);
  }
  for (int64_t i = 0; i < actual.elements(); ++i) {
    const auto differs = [&](const auto& got, const auto& wanted) {
      return text("element ", i, " of ", actual, " is ", got, ", expected ", wanted);
    };
    if (actual.type() == DataType::String) {
      const std::string& got = actual.data<std::string>()[i];
      if (got != expected.data<std::string>()[i]) return differs(got, expected.data<std::string>()[i]);
    } else if (is_float(actual.type())) {
      const double got = read_real(actual, i);
      const double wanted = read_real(expected, i);
      const bool close = std::isfinite(wanted) && std::abs(got - wanted) <= atol + rtol * std::abs(wanted);
      if (!close && got != wanted && !(std::isnan(got) && std::isnan(wanted))) return differs(got, wanted);
    } else if (read_integer(actual, i) != read_integer(expected, i)) {
      return differs(read_integer(actual, i), read_integer(expected, i));
    }
  }
  return "";
}

Tensor random_tensor(DataType type, const Shape& shape, uint32_t seed) {
  std::mt19937 random(seed);
  Tensor result = Tensor::allocate(type, shape);
  for (int64_t i = 0; i < result.elements(); ++i) {
    if (is_float(type)) {
      write_real(result, i, std::uniform_real_distribution<double>(-1, 1)(random));
    } else {
      write_integer(result, i, static_cast<int64_t>(random() % (type == DataType::Bool ? 2 : 10)));
    }
  }
  return result;
}

}  // namespace tickgraph::test
