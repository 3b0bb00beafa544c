#include <cmath>
#include <numeric>

#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/onnx/lowerings/ml/parts.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/ml/vocabulary.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::onnx_import {
namespace {

/// The first of these attributes that is given.
Tensor first_tensor(const Call& call, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (call.has(name)) return call.tensor(name);
  }
  fail(ErrorCode::InvalidModel, "it needs one of the attributes ", names);
}

Term first_given(const Call& call, std::initializer_list<std::string_view> names) {
  return call.constant(first_tensor(call, names));
}

Term floats(const Call& call, size_t input = 0) { return cast(call.input(input), DataType::Float32); }

Term extract_features(const Call& call) {
  return expand(gather(call.input(0), reshape(call.input(1), extent(call.input(1))), -1), {1, 1});
}

Term binarize(const Call& call) {
  return cast_like(less(call.real("threshold", 0), call.input(0)), call.input(0));
}

Term scale_features(const Call& call) {
  const Term x = floats(call);
  const Term shifted = call.has("offset") ? x - first_given(call, {"offset"}) : x;
  return call.has("scale") ? shifted * first_given(call, {"scale"}) : shifted;
}

Term normalize_rows(const Call& call) {
  const Term x = floats(call);
  const size_t kind = call.choice("norm", {"MAX", "L1", "L2"});
  const Term norm = kind == 0   ? reduce(op::ReduceKind::Max, x, {-1})
                    : kind == 1 ? reduce(op::ReduceKind::Sum, abs(x), {-1})
                                : sqrt(reduce(op::ReduceKind::Sum, x * x, {-1}));
  return select(equal(norm, 0), x, x / norm);
}

Term impute(const Call& call) {
  const Term x = call.input(0);
  // The one for the other type does not apply.
  call.ignore({"replaced_value_float", "replaced_value_int64"});
  const Term fill = cast_like(first_given(call, {"imputed_value_floats", "imputed_value_int64s"}), x);
  if (!call.has("imputed_value_floats")) {
    return select(
        equal(x, cast_like(call.constant(Tensor::scalar(call.integer("replaced_value_int64", 0))), x)), fill,
        x);
  }
  const double missing = call.real("replaced_value_float", 0);
  return select(std::isnan(missing) ? elementwise(ScalarOp::IsNan, x) : equal(x, missing), fill, x);
}

/// Each input is cut or padded to its stated width.
Term join_features(const Call& call) {
  const std::vector<int64_t> widths = call.integers("inputdimensions");
  Terms parts;
  for (size_t i = 0; i < widths.size(); ++i) {
    const Term x = as_rows(floats(call, i));
    parts.push_back(emit(op::Pad{}, {x, Ints{0, 0, 0, call.ints({widths[i]}) - dim(x, 1)}.beside(x)}));
  }
  return concat(parts, 1);
}

/// The value that belongs to the key that each element equals, or the default for the values' type.
Term translate(const Call& call, const Tensor& keys, const Tensor& values) {
  const DataType type = values.type();
  call.ignore({"default_float", "default_int64", "default_string"});
  const Tensor otherwise = call.has("default_tensor") ? call.tensor("default_tensor")
                           : type == DataType::String
                               ? Tensor::scalar(call.string("default_string", "_Unused"))
                           : is_float(type) ? Tensor::scalar(call.real("default_float", -0.0))
                                            : Tensor::scalar(call.integer("default_int64", -1));
  // It is joined here, since the compiler folds no strings.
  if (otherwise.elements() != 1) fail(ErrorCode::InvalidModel, "expected one default value, got ", otherwise);
  const Tensor table = Tensor::allocate(type, {values.elements() + 1});
  copy_elements(values, 0, table, 0, values.elements());
  copy_elements(converted(otherwise, type), 0, table, values.elements(), 1);
  return gather(call.constant(table), emit(op::Lookup{}, {call.input(0), call.constant(keys)}));
}

/// Strings become numbers, and numbers strings.
Term translate_either_way(const Call& call, const Tensor& strings, const Tensor& numbers) {
  return call.known_type(call.input(0)) == DataType::String ? translate(call, strings, numbers)
                                                            : translate(call, numbers, strings);
}

Term map_categories(const Call& call) {
  const Tensor strings = first_tensor(call, {"cats_strings"});
  return translate_either_way(call, strings, first_tensor(call, {"cats_int64s"}));
}

Term encode_labels(const Call& call) {
  if (call.has("classes_strings")) {
    const Tensor classes = call.tensor("classes_strings");
    std::vector<int64_t> positions(classes.elements());
    std::iota(positions.begin(), positions.end(), 0);
    return translate_either_way(call, classes, Tensor::vector(positions));
  }
  const Tensor keys = first_tensor(call, {"keys_tensor", "keys_strings", "keys_int64s", "keys_floats"});
  return translate(call, keys,
                   first_tensor(call, {"values_tensor", "values_strings", "values_int64s", "values_floats"}));
}

Term encode_one_hot(const Call& call) {
  const Term categories = first_given(call, {"cats_strings", "cats_int64s"});
  const Term x = call.has("cats_strings") ? call.input(0) : cast(call.input(0), DataType::Int64);
  Term found = emit(op::Lookup{}, {x, categories});
  if (!call.flag("zeros", true))
    found = checked(found, less(found, shape(categories)), "a value is in no category");
  // A value that is in no category writes a 0 to the last one.
  const Term count = shape(categories);
  const Term place = unsqueeze(found, {-1});
  const Term zeros = expand(call.constant(Tensor::scalar(0.0F)), {shape(found), count});
  return emit(op::ScatterElements{-1},
              {zeros, minimum(place, count - 1), cast(less(place, count), DataType::Float32)});
}

/// The maps stay the rows of a matrix, and an output that gives them carries their keys.
Term zip_map(const Call& call) {
  const Term rows(call.builder(), call.builder().add(op::Identity{}, {call.input(0).id()}));
  call.name_columns(
      rows, call.tensor(call.has("classlabels_strings") ? "classlabels_strings" : "classlabels_int64s"));
  return rows;
}

constexpr ImportRule kMlLowerings[] = {
    {"ai.onnx.ml:ArrayFeatureExtractor", extract_features},
    {"ai.onnx.ml:Binarizer", binarize},
    {"ai.onnx.ml:CategoryMapper", map_categories},
    {"ai.onnx.ml:FeatureVectorizer", join_features},
    {"ai.onnx.ml:Imputer", impute},
    {"ai.onnx.ml:LabelEncoder", encode_labels},
    {"ai.onnx.ml:Normalizer", normalize_rows},
    {"ai.onnx.ml:OneHotEncoder", encode_one_hot},
    {"ai.onnx.ml:Scaler", scale_features},
    {"ai.onnx.ml:ZipMap", zip_map},
};

}  // namespace

ImportRules ml_lowerings() { return kMlLowerings; }

}  // namespace tickgraph::onnx_import
