#include <array>
#include <future>
#include <thread>

#include <onnx/defs/parser.h>
#include <onnxruntime_cxx_api.h>

#include <tickgraph/tests/support/support.h>

namespace {

using Floats = std::vector<float>;
using Sizes = std::vector<int64_t>;

constexpr const char* kSum = R"(
  sum (float[n, 2] a, float[n, 2] b) => (float[n, 2] total, float[n, 2] twice) {
    total = Add(a, b)
    twice = Add(total, total)
  })";
constexpr const char* kCounter = R"(
  counter (int64 limit) => (int64 count) <int64 zero = {0}, int64 one = {1}> {
    count = Loop(limit, , zero) <body = body (int64 trip, bool go, int64 before) => (bool on, int64 after) {
      on = Identity(go)
      after = Add(before, one)
    }>
  })";

Ort::Env& environment() {
  static Ort::Env shared(ORT_LOGGING_LEVEL_FATAL);
  return shared;
}

onnx::ModelProto parse_model(const std::string& graph) {
  const std::string header = R"(<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3], model_version: 7,
                                 producer_name: "maker", metadata_props: ["rate" : "16000"]>)";
  onnx::ModelProto model;
  REQUIRE(onnx::OnnxParser::Parse(model, (header + graph).c_str()).IsOK());
  return model;
}

Ort::Session open_model(const onnx::ModelProto& model, const Ort::SessionOptions& options = {}) {
  const std::string bytes = model.SerializeAsString();
  return {environment(), bytes.data(), bytes.size(), options};
}

Ort::MemoryInfo host() { return Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault); }

template <class T>
Ort::Value view(std::vector<T>& elements, const Sizes& shape) {
  return Ort::Value::CreateTensor(host(), elements.data(), elements.size(), shape.data(), shape.size());
}

template <class T = float>
std::vector<T> elements_of(const Ort::Value& value) {
  const T* first = value.GetTensorData<T>();
  return {first, first + value.GetTensorTypeAndShapeInfo().GetElementCount()};
}

Ort::Value run_one(Ort::Session& session, const char* input, const Ort::Value& value, const char* output,
                   const Ort::RunOptions& options = {}) {
  return std::move(session.Run(options, &input, &value, 1, &output, 1).front());
}

int64_t count_to(Ort::Session& session, int64_t limit, const Ort::RunOptions& options = {}) {
  Sizes elements{limit};
  return elements_of<int64_t>(run_one(session, "limit", view(elements, {}), "count", options)).front();
}

template <class Body>
OrtErrorCode error_of(const Body& body) {
  try {
    body();
  } catch (const Ort::Exception& error) {
    return error.GetOrtErrorCode();
  }
  return ORT_OK;
}

}  // namespace

TEST_CASE("a session describes its ports and its model") {
  const Ort::Session session = open_model(parse_model(kSum));
  Ort::AllocatorWithDefaultOptions allocator;
  CHECK(session.GetInputNames() == std::vector<std::string>{"a", "b"});
  CHECK(session.GetOutputNames() == std::vector<std::string>{"total", "twice"});
  const Ort::TypeInfo type = session.GetInputTypeInfo(1);
  const auto tensor = type.GetTensorTypeAndShapeInfo();
  CHECK(tensor.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  CHECK(tensor.GetShape() == Sizes{-1, 2});
  CHECK(std::string(tensor.GetSymbolicDimensions().front()) == "n");

  const Ort::ModelMetadata metadata = session.GetModelMetadata();
  CHECK(metadata.GetVersion() == 7);
  CHECK(std::string(metadata.GetProducerNameAllocated(allocator).get()) == "maker");
  CHECK(std::string(metadata.GetGraphNameAllocated(allocator).get()) == "sum");
  CHECK(metadata.GetCustomMetadataMapKeysAllocated(allocator).size() == 1);
  CHECK(std::string(metadata.LookupCustomMetadataMapAllocated("rate", allocator).get()) == "16000");
  CHECK(metadata.LookupCustomMetadataMapAllocated("absent", allocator) == nullptr);
}

TEST_CASE("a run makes its results, or writes into the caller's") {
  Ort::Session session = open_model(parse_model(kSum));
  Floats a{1, 2, 3, 4};
  const std::array inputs{view(a, {2, 2}), view(a, {2, 2})};
  const std::array input_names{"b", "a"};
  const std::array output_names{"twice", "total"};
  const std::vector<Ort::Value> made =
      session.Run({}, input_names.data(), inputs.data(), 2, output_names.data(), 2);
  CHECK(made[0].GetTensorTypeAndShapeInfo().GetShape() == Sizes{2, 2});

  a[0] = 10;
  Floats twice(4);
  std::array outputs{view(twice, {2, 2}), Ort::Value(nullptr)};
  session.Run({}, input_names.data(), inputs.data(), 2, output_names.data(), outputs.data(), 2);
  CHECK(twice == Floats{40, 8, 12, 16});
  CHECK(elements_of(outputs[1]) == Floats{20, 4, 6, 8});
  CHECK(elements_of(made[0]) == Floats{4, 8, 12, 16});
}

TEST_CASE("a binding reads its inputs anew on each run") {
  Ort::Session session = open_model(parse_model(kSum));
  Floats a{1, 2};
  Floats twice(2);
  Ort::IoBinding binding(session);
  binding.BindInput("a", view(a, {1, 2}));
  binding.BindInput("b", view(a, {1, 2}));
  binding.BindOutput("twice", view(twice, {1, 2}));
  binding.BindOutput("total", host());
  for (const float first : {1.0F, 5.0F}) {
    a[0] = first;
    session.Run({}, binding);
    CHECK(twice == Floats{4 * first, 8});
    CHECK(elements_of(binding.GetOutputValues()[1]) == Floats{2 * first, 4});
  }
  CHECK(binding.GetOutputNames() == std::vector<std::string>{"twice", "total"});
}

TEST_CASE("strings go in and out") {
  Ort::Session session = open_model(parse_model("g (string[2] x) => (string[2] y) { y = Identity(x) }"));
  const Sizes shape{2};
  Ort::Value words = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(), 1,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  const std::array given{"größe", ""};
  words.FillStringTensor(given.data(), 2);
  const Ort::Value result = run_one(session, "x", words, "y");
  CHECK(result.GetStringTensorElement(0) == "größe");
  CHECK(result.GetStringTensorDataLength() == 7);
}

TEST_CASE("sequences and maps come out as containers") {
  const Ort::AllocatorWithDefaultOptions allocator;
  Ort::Session session = open_model(parse_model(R"(
    g (float[n, 2] x) => (seq(float[?, 2]) rows, seq(map(int64, float)) maps) {
      rows = SplitToSequence(x)
      maps = ai.onnx.ml.ZipMap <classlabels_int64s = [9, 4]> (x)
    })"));
  Floats x{1, 2, 3, 4};
  const Ort::Value rows = run_one(session, "x", view(x, {2, 2}), "rows");
  REQUIRE(rows.GetCount() == 2);
  CHECK(elements_of(rows.GetValue(1, allocator)) == Floats{3, 4});
  const Ort::Value map = run_one(session, "x", view(x, {2, 2}), "maps").GetValue(1, allocator);
  CHECK(elements_of<int64_t>(map.GetValue(0, allocator)) == Sizes{4, 9});
  CHECK(elements_of(map.GetValue(1, allocator)) == Floats{4, 3});
}

TEST_CASE("four-bit elements are packed") {
  Ort::Session session = open_model(parse_model(R"(
    g (uint4[3] x) => (uint4[3] y) <float one = {1}, float half = {0.5}> {
      wide = DequantizeLinear(x, one)
      y = QuantizeLinear <output_dtype = 21> (wide, half)
    })"));
  std::array<uint8_t, 2> packed{0x21, 0x07};
  const Sizes shape{3};
  const Ort::Value x = Ort::Value::CreateTensor(host(), packed.data(), 2, shape.data(), 1,
                                                ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4);
  const Ort::Value y = run_one(session, "x", x, "y");
  CHECK(y.GetTensorData<uint8_t>()[0] == 0x42);
  CHECK((y.GetTensorData<uint8_t>()[1] & 0xF) == 14);
}

TEST_CASE("errors have ONNX Runtime's codes, and leave the session working") {
  CHECK(error_of([] { const Ort::Session missing(environment(), "missing.onnx", {}); }) == ORT_NO_SUCHFILE);
  CHECK(error_of([] { const Ort::Session bad(environment(), "no model", 8, {}); }) == ORT_INVALID_PROTOBUF);
  Ort::Session session = open_model(parse_model(kCounter));
  Floats wrong{1};
  Sizes right{1};
  CHECK(error_of([&] { run_one(session, "limit", view(wrong, {}), "count"); }) == ORT_INVALID_ARGUMENT);
  CHECK(error_of([&] { run_one(session, "limit", view(right, {}), "other"); }) == ORT_INVALID_ARGUMENT);
  CHECK(error_of([&] { view(right, {2}); }) == ORT_INVALID_ARGUMENT);
  CHECK(count_to(session, 3) == 3);
}

TEST_CASE("threads share a session, and one ends another's run") {
  Ort::Session session = open_model(parse_model(kCounter));
  Ort::RunOptions options;
  auto endless = std::async(std::launch::async,
                            [&] { return error_of([&] { count_to(session, INT64_MAX, options); }); });
  std::vector<std::future<int64_t>> counts;
  counts.reserve(4);
  for (int64_t i = 0; i < 4; ++i)
    counts.push_back(std::async(std::launch::async, [&, i] { return count_to(session, 5000 + i); }));
  for (int64_t i = 0; i < 4; ++i) CHECK(counts[i].get() == 5000 + i);
  options.SetTerminate();
  CHECK(endless.get() == ORT_FAIL);
}

TEST_CASE("the CUDA provider runs on values in the device's memory") {
  const std::vector<std::string> providers = Ort::GetAvailableProviders();
  if (std::ranges::count(providers, "CUDAExecutionProvider") == 0) SKIP("there is no CUDA device");
  Ort::SessionOptions options;
  options.AppendExecutionProvider_CUDA({});
  Ort::Session session = open_model(parse_model("g (float[2] x) => (float[2] y) { y = Add(x, x) }"), options);
  Floats x{1, 2};
  Ort::IoBinding binding(session);
  binding.BindInput("x", view(x, {2}));
  binding.BindOutput("y", Ort::MemoryInfo("Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault));
  session.Run({}, binding);
  const Ort::Value on_device = std::move(binding.GetOutputValues().front());
  CHECK(on_device.GetTensorMemoryInfo().GetAllocatorName() == "Cuda");
  CHECK(elements_of(run_one(session, "x", on_device, "y")) == Floats{4, 8});
}
