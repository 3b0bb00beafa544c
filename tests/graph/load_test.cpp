#include <tickgraph/tests/graph/support/graph_support.h>

namespace tickgraph::test {

TEST_CASE("A file that is given by mistake is named for what it is") {
  using namespace std::string_literals;
  const std::string zip = "PK\3\4\x14\0\0\0"s + std::string(22, '\0');
  const std::vector<std::pair<std::string, std::string>> files{
      {"", "the file is empty"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "a Git LFS pointer"},
      {"\n\n<!DOCTYPE html>\n<html lang=\"en\">", "an HTML page"},
      {"{\"error\": \"Not found\"}", "text, not a"},
      {"\x1c\0\0\0TFL3\0\0"s, "a TFLite model"},
      {zip + "archive/data.pkl", "a PyTorch file"},
      {"\x80\x02\x8a\x0a\x6c\xfc", "a PyTorch file"},
      {"\x80\x04\x95\x10\0\0"s, "a Python pickle"},
      {"\x93NUMPY\1\0"s, "a NumPy .npy array"},
      {zip + "x.npy", "a NumPy .npz archive"},
      {"\x50\0\0\0\0\0\0\0{\"w\":"s, "a safetensors file"},
      {"SDNB\0\0\0\1"s, ".sdnb container: load it in Java and export a plain .fb"},
      {zip + "model.shard0-of-1.sdnb", ".sdz archive: load it in Java and export a plain .fb"},
      {zip + "notes.txt", "a ZIP archive"},
  };
  const ScratchFolder scratch;
  for (const auto& [bytes, description] : files) {
    write_file(scratch / "model.onnx", bytes);
    CHECK_FAILS(load_graph(scratch / "model.onnx"), description);
    CHECK_FAILS(load_graph(scratch / "model.onnx"), "model.onnx: ");
  }
}

TEST_CASE("A path that is no file is an error that names it") {
  const ScratchFolder scratch;
  CHECK_FAILS(load_graph(scratch / "gone.tg"), "gone.tg': No such file");
  CHECK_FAILS(load_graph(scratch.path()), "for any other model, give its file");
}

TEST_CASE("A file's content tells its format, not its name") {
  const ScratchFolder scratch;
  write_file(scratch / "MODEL.ONNX", read_file("tests/graph/version_1/sample.tg"));
  CHECK(load_graph(scratch / "MODEL.ONNX").inputs.size() == 3);
}

}  // namespace tickgraph::test
