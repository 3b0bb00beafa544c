#include <algorithm>
#include <bit>

#include <tickgraph/backends/cuda/contractions/attention_step.h>
#include <tickgraph/backends/cuda/megakernel/decode.h>
#include <tickgraph/base/checked.h>

namespace tickgraph::cuda {
namespace {

constexpr int64_t kMostSpans = 16;
/// Every thread block reads every partial result, which more spans make slower than they make the keys
/// quicker.
constexpr int64_t kMostPartialWords = 3072;
/// The keys and values that are worth a thread block of their own.
constexpr int64_t kSpanBytes = 32 << 10;
constexpr int64_t kVectorsInFlight = 4;

}  // namespace

Decode::Decode(const Program& program, const AttentionStep& step, MegaSizes& sizes, const MegaLayout& layout,
               const DeviceTraits& device)
    : program_(program),
      step_(step),
      sizes_(sizes),
      threads_(layout.threads),
      query_axes_(step.out.rank() - 1),
      depth_(step.keys.shape.back().hint()),
      features_(step.values.shape.back().hint()),
      words_((features_ + 2 - 1) / 3 + 1) {
  if (has_vector_operands(program, step))
    count_ = static_cast<int64_t>(16 / element_size(program.type_of(step.keys)));

  if (!sizes.are_bounded(step.out.shape)) return;
  queries_ = sizes.most_elements(std::span(step.out.shape).first(query_axes_));
  const int64_t room =
      std::min<int64_t>(kMostPartialWords, static_cast<int64_t>(on_chip_budget(device)) / 4 / 16);
  most_results_ = std::min<int64_t>({kMostSpans * queries_, layout.thread_blocks, room / words_});
}

size_t Decode::board_bytes() const {
  return round_up<size_t>(sizeof(float) * (threads_ / 32) * (1 + (3 * words_ | 1)), 16);
}

size_t Decode::scratch_bytes() const {
  return board_bytes() + sizeof(float) * most_results_ * round_up<int64_t>(3 * words_, 4);
}

std::string Decode::type() const {
  const auto lanes = std::min<int64_t>(std::bit_ceil<uint64_t>(std::max(depth_, features_) / count_), 32);
  const int64_t loads = (depth_ - 1) / (lanes * count_) + (features_ - 1) / (lanes * count_) + 2;
  return text("tg_decode<", real_type(program_.type_of(step_.keys)), ", ", depth_, ", ", features_, ", ",
              count_, ", ", lanes, ", ", std::max<int64_t>(kVectorsInFlight / loads, 1), '>');
}

/// Splits the span's query into `x0` and so on.
std::string Decode::coordinates(MegaOperands& operands) const {
  std::vector<std::string> extents;
  extents.reserve(query_axes_);
  for (size_t axis = 0; axis < query_axes_; ++axis) extents.push_back(operands.size(step_.out.shape[axis]));
  return gpu::coordinates_source("span.query", extents, 0, "int");
}

std::string Decode::query_count(MegaOperands& operands) const {
  return operands.elements(std::span(step_.out.shape).first(query_axes_));
}

/// Finds the keys and values of the span's query.
std::string Decode::head_source(MegaOperands& operands) const {
  return text("{\n", coordinates(operands), "span.keys = (const char*)(",
              row_of(step_.keys, query_axes_ - 1, operands), ");\nspan.values = (const char*)(",
              row_of(step_.values, query_axes_ - 1, operands), ");\n}\n");
}

std::string Decode::row_of(const View& view, size_t axes, MegaOperands& operands) const {
  std::string source = operands.pointer(view, real_type(program_.type_of(view)));
  for (size_t axis = 0; axis < axes; ++axis) {
    if (!view.shape[axis].same(1))
      source += text(" + x", axis, " * (long)", operands.size(view.strides[axis]));
  }
  return source;
}

std::string Decode::bias_source(MegaOperands& operands) const {
  if (!step_.bias) return "[](int) { return 0.0f; }";
  // The function stores its result in a variable, which passes for a buffer that the program does not have.
  const auto variable = static_cast<BufferId>(program_.buffers.size());
  const gpu::Function function = gpu::print_function(
      sizes_.pinned(bias_kernel(step_, variable)),
      {.mapping = {.wide = true},
       .space =
           [&](BufferId buffer) { return buffer == variable ? gpu::Space::Global : operands.space(buffer); },
       .points = gpu::Points::One});
  const auto address = [&](BufferId buffer) {
    return buffer == variable ? "(char*)&bias" : operands.address(buffer);
  };
  return text("[&](int key) {\nfloat bias;\n", operands.call(function, address),
              ", span.query, key);\nreturn bias;\n}");
}

/// For `span`.
std::string Decode::attend_source(MegaOperands& operands) const {
  const auto strided = [&](const View& view, const std::string& row) {
    return text("tg_strided<", real_type(program_.type_of(view)), ">{(const ",
                real_type(program_.type_of(view)), "*)(", row, "), ", operands.size(view.strides.end()[-2]),
                ", ", operands.size(view.strides.back()), "}, ");
  };
  return text(coordinates(operands), type(), "::attend(",
              strided(step_.queries, row_of(step_.queries, query_axes_, operands)),
              strided(step_.keys, "span.keys"), strided(step_.values, "span.values"),
              "span.first_key, span.end_key, ", bias_source(operands),
              ", [](float product, float bias) { return ", logit_source(step_), "; }, (float*)",
              operands.scratch_address(), ");\n");
}

std::string Decode::distributed_source(MegaOperands& operands) const {
  return text("#pragma unroll 1\nfor (int query = TG_BLOCK; query < ", query_count(operands),
              "; query += TG_GRID) {\nspan = {1, query, 0, tg_uniform(",
              operands.size(step_.keys.shape.end()[-2]), ")};\n", head_source(operands),
              attend_source(operands), type(), "::store((const float*)", operands.scratch_address(), ", ",
              step_.nan_as_zero ? "true, " : "false, ", row_of(step_.out, query_axes_, operands),
              ");\nTG_SYNC();\n}\n");
}

/// `is_alone` if only one thread of the warp runs it.
std::string Decode::span_source(MegaOperands& operands, bool is_alone) const {
  const int64_t key_bytes =
      (depth_ + features_) * static_cast<int64_t>(element_size(program_.type_of(step_.keys)));
  return text("span.choose<", std::bit_floor<uint64_t>(kSpanBytes / key_bytes), ">(",
              is_alone ? "(" : "tg_uniform(", operands.size(step_.keys.shape.end()[-2]), "), ",
              query_count(operands), ", min(", most_results_, " / ", query_count(operands), ", ", kMostSpans,
              "));\n");
}

Decode::Merged Decode::merged_source(MegaOperands& operands) const {
  const std::string partials = text("(float*)(", operands.scratch_address(), " + ", board_bytes(), ')');
  const std::string results = "span.spans * " + query_count(operands);
  return {.start = span_source(operands) + head_source(operands),
          .post = text("if (TG_BLOCK < ", results, ") {\n", attend_source(operands), type(),
                       "::post(exchange, (const float*)", operands.scratch_address(),
                       ");\n} else {\nTG_SYNC();\n}\n"),
          .declarations = span_source(operands),
          .most_words = most_results_ * words_,
          .results = results,
          .words = text(results, " * ", words_),
          .locate = text(type(), "::locate(index, ", results, ", ", partials, ", destination);\n"),
          .merge = text(type(), "::merge_spans(", partials, ", ", query_count(operands), ", span.spans, ",
                        step_.nan_as_zero ? "true" : "false",
                        ", [&](int query) {\nconst tg_span span{1, query};\n", coordinates(operands),
                        "return ", row_of(step_.out, query_axes_, operands), ";\n});\n")};
}

std::string Decode::prefetch_source(MegaOperands& operands) const {
  constexpr int64_t kMostBytes = 64 << 10;
  std::string source;
  for (const auto& [view, name] : {std::pair(&step_.keys, "keys"), std::pair(&step_.values, "values")}) {
    const int64_t features = view->shape.back().hint();
    if (count_ == 1 || !view->strides.end()[-2].same(features)) continue;
    const auto bytes = static_cast<int64_t>(features * element_size(program_.type_of(*view)));
    source += text("tg_prefetch(span.", name, " + (long)span.first_key * ", bytes,
                   ", min(span.end_key - span.first_key, ", kMostBytes / bytes, ") * ", bytes, ");\n");
  }
  if (source.empty()) return source;
  return text("{\ntg_span span;\n", span_source(operands, true), head_source(operands), source, "}\n");
}

}  // namespace tickgraph::cuda
