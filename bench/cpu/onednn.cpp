// Times one layer beside oneDNN's primitive for it, on one thread. The arguments are those of race.h, and the
// peer is a convolution's stride. The data folder also holds weight_0.pb: [K, N] for a matrix product, or
// [M, C / groups, H, W] for a convolution that is padded by half its window, on images with channels last.
//
// oneDNN picks its own layouts for all three tensors, and is not charged for reordering any of them.

#include <iostream>

#include <oneapi/dnnl/dnnl.hpp>
#include <oneapi/dnnl/dnnl_threadpool.h>

#include "race.h"

namespace tickgraph::bench {
namespace {

using dnnl::memory;
using Format = memory::format_tag;

memory::desc floats(const memory::dims& shape, Format format) {
  return {shape, memory::data_type::f32, format};
}
memory::desc in_any_layout(const memory::desc& plain) { return floats(plain.get_dims(), Format::any); }

/// The tensors as tickgraph has them, and the primitive that oneDNN chose.
struct Layer {
  memory::desc x;
  memory::desc weights;
  memory::desc out;
  dnnl::primitive_desc chosen;
};

Layer product(const dnnl::engine& engine, const Sizes& x, const Sizes& weights, const Sizes& out) {
  Layer layer{floats({x[0], x[1]}, Format::ab), floats({weights[0], weights[1]}, Format::ab),
              floats({out[0], out[1]}, Format::ab)};
  layer.chosen = dnnl::matmul::primitive_desc(engine, layer.x, in_any_layout(layer.weights), layer.out);
  return layer;
}

Layer convolution(const dnnl::engine& engine, const Sizes& x, const Sizes& weights, const Sizes& out,
                  int64_t stride) {
  const auto images = [](const Sizes& shape) {
    return floats({shape[0], shape[3], shape[1], shape[2]}, Format::nhwc);
  };
  const int64_t groups = x[3] / weights[1];
  Layer layer{images(x),
              groups == 1
                  ? floats({weights[0], weights[1], weights[2], weights[3]}, Format::oihw)
                  : floats({groups, weights[0] / groups, weights[1], weights[2], weights[3]}, Format::goihw),
              images(out)};
  const memory::dims padding{weights[2] / 2, weights[3] / 2};
  layer.chosen = dnnl::convolution_forward::primitive_desc(
      engine, dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_auto, in_any_layout(layer.x),
      in_any_layout(layer.weights), in_any_layout(layer.out), {stride, stride}, padding, padding);
  return layer;
}

void compare(const Settings& settings) {
  const Inputs inputs = read_values(settings.folders.front(), "input_");
  const Value x = inputs.at(0).value;
  const Value weights = read_values(settings.folders.front(), "weight_").at(0).value;
  Session session(settings.model);
  const Outputs outputs = session.run(inputs);
  const Sizes shape = outputs.at(0).value.shape();

  dnnl_threadpool_interop_set_max_concurrency(1);
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const Layer layer = shape.size() == 2
                          ? product(engine, x.shape(), weights.shape(), shape)
                          : convolution(engine, x.shape(), weights.shape(), shape, std::stoi(settings.peer));
  const auto reordered = [&](memory from, const memory::desc& layout) {
    memory to(layout, engine);
    dnnl::reorder(from, to).execute(stream, from, to);
    stream.wait();
    return to;
  };
  const std::unordered_map<int, memory> operands{
      {DNNL_ARG_SRC, reordered({layer.x, engine, x.data<float>()}, layer.chosen.src_desc())},
      {DNNL_ARG_WEIGHTS,
       reordered({layer.weights, engine, weights.data<float>()}, layer.chosen.weights_desc())},
      {DNNL_ARG_DST, memory(layer.chosen.dst_desc(), engine)}};
  const dnnl::primitive primitive(layer.chosen);
  const Call theirs = [&](size_t /*set*/) {
    primitive.execute(stream, operands);
    stream.wait();
  };
  theirs(0);
  check_output(outputs.at(0), shape, reordered(operands.at(DNNL_ARG_DST), layer.out).get_data_handle(),
               settings.tolerance);
  race({[&](size_t /*set*/) { session.run(inputs); }, theirs}, settings);
}

}  // namespace
}  // namespace tickgraph::bench

int main(int count, char** words) try {
  tickgraph::bench::compare(tickgraph::bench::Settings({words + 1, words + count}));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
