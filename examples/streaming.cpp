// Keeps a running sum: buffers are bound once, and the total feeds the next run without leaving the device.
// usage: streaming [DEVICE]
#include <array>
#include <cstdio>

#include <tickgraph/runtime/api/builder.hpp>

namespace tg = tickgraph;

int main(int argc, char** argv) {
  tg::Builder graph;
  const tg::Edge total = graph.input("total", TG_FLOAT32, {2}) + graph.input("sample", TG_FLOAT32, {2});
  graph.output("next_total", total);
  graph.output("half", total / 2);
  tg::Session session(graph.finish(), {.device = argc > 1 ? argv[1] : "cpu"});

  std::array<float, 2> sample{};
  std::array<float, 2> half{};
  session.bind_input("sample", tg::Value::view(sample.data(), {2}));
  session.bind_output("half", tg::Value::view(half.data(), {2}));
  session.feed_back("next_total", "total", tg::Value::zeros(TG_FLOAT32, {2}));

  for (const float value : {1.0F, 2.0F, 3.0F}) {
    sample = {value, 10 * value};
    session.run_bound();
  }
  std::printf("after three: %g %g\n", half[0], half[1]);

  session.reset();
  session.start();
  // Other work goes here.
  session.wait();
  std::printf("after a reset: %g %g\n", half[0], half[1]);
}
