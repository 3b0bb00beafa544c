// Saves a model that uses an op of the application's own, and loads it again. An ONNX model with a node of
// the domain `example` and the type `Roll` loads in the same way.
// usage: custom_op FILE.tg
#include <cstdio>

#include <tickgraph/runtime/api/builder.hpp>

#include "roll.hpp"

namespace tg = tickgraph;

int main(int argc, char** argv) {
  const std::string path = argc > 1 ? argv[1] : "roll.tg";
  const tg::CustomOp op("example", "Roll", roll::infer, roll::compute);

  tg::Builder graph;
  graph.output("y", graph.add(op, {graph.input("x", TG_FLOAT32, {-1})}, {{"shift", 2}}) * 10);
  graph.finish().save(path);

  tg::Session session(tg::Model::load(path, {.custom_ops = {op}}));
  const tg::Outputs outputs = session.run({{"x", tg::Value::of<float>({5}, {1, 2, 3, 4, 5})}});
  for (const float y : outputs["y"].to_vector<float>()) std::printf("%g ", y);
  std::puts("");
}
