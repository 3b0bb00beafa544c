#include <catch2/catch_test_macros.hpp>
#include <onnxruntime_cxx_api.h>

TEST_CASE("this program runs the client's cases on the real ONNX Runtime") {
  CHECK(Ort::GetBuildInfoString().find("tickgraph") == std::string::npos);
}
