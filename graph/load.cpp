#include <array>
#include <cctype>

#include <tickgraph/base/fork.h>
#include <tickgraph/base/module.h>
#include <tickgraph/graph/file.h>
#include <tickgraph/graph/format/container.h>
#include <tickgraph/graph/generation/generation.h>
#include <tickgraph/graph/load.h>
#include <tickgraph/graph/samediff/importer.h>

namespace tickgraph {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kZip = "PK\3\4";
constexpr std::string_view kPyTorch = "a PyTorch file: export the model with torch.onnx.export";

/// A file that people give by mistake: it has `magic` at `offset`, and `mention` somewhere near its start.
struct ForeignFormat {
  size_t offset;
  std::string_view magic;
  std::string_view description;
  std::string_view mention;
};

// clang-format off
constexpr std::array kForeignFormats = std::to_array<ForeignFormat>({
    {0, "SDNB", "a SameDiff .sdnb container: load it in Java and export a plain .fb with SameDiff.asFlatFile"},
    {0, kZip, "a SameDiff .sdz archive: load it in Java and export a plain .fb with SameDiff.asFlatFile", ".sdnb"},
    {0, kZip, kPyTorch, ".pkl"},
    {0, kZip, "a NumPy .npz archive, which holds arrays and no model", ".npy"},
    {0, kZip, "a ZIP archive: unpack it or, if it is a SameDiff .sdz, export a plain .fb with SameDiff.asFlatFile"},
    {0, "\x93NUMPY", "a NumPy .npy array, not a model"},
    {0, "\x80\x02\x8a\x0a", kPyTorch},
    {4, "TFL3", "a TFLite model: convert it to ONNX"},
    {4, "ORTM", "an ONNX Runtime .ort file: use the .onnx file that it was made from"},
    {4, "ET12", "an ExecuTorch program: export the model with torch.onnx.export"},
    {0, "GGUF", "a GGUF file: use an ONNX export of the model"},
    {0, "\x89HDF", "an HDF5 file, as Keras saves: convert the model to ONNX"},
    {0, "\x1f\x8b", "a gzip archive: unpack it first"},
    {4, "\0\0\0\0{\""sv, "a safetensors file, which holds weights and no graph"},
});
// clang-format on

/// What the file is, if that is plainly no model that tickgraph reads.
std::optional<std::string_view> name_stranger(std::string_view content) {
  const std::string_view start = content.substr(0, 1024);
  if (start.empty()) return "empty";
  for (const ForeignFormat& format : kForeignFormats) {
    if (start.size() > format.offset && start.substr(format.offset).starts_with(format.magic) &&
        start.find(format.mention) != std::string_view::npos) {
      return format.description;
    }
  }
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    return "a Python pickle, as PyTorch saves: export the model to ONNX";
  }
  const auto is_control = [](unsigned char byte) { return byte < ' ' && std::isspace(byte) == 0; };
  if (std::ranges::any_of(start, is_control)) return std::nullopt;
  const size_t first = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (first != std::string_view::npos && start[first] == '<') {
    return "an HTML page, not a model: download the file itself and not the page that shows it";
  }
  return "text, not a .tg, ONNX or SameDiff model";
}

Graph import_graph(const Buffer& bytes, const std::optional<std::filesystem::path>& path,
                   const LoadOptions& options) {
  if (tg::has_identifier(bytes)) return tg::read_graph(bytes, options);
  if (is_git_lfs_pointer(bytes))
    fail(ErrorCode::InvalidModel,
         "the file is a Git LFS pointer, not the model itself: fetch it with `git lfs pull`");
  if (const auto format = name_stranger({reinterpret_cast<const char*>(bytes.data()), bytes.size})) {
    fail(ErrorCode::InvalidModel, "the file is ", *format);
  }
  if (samediff::looks_like_samediff(bytes)) return samediff::import_model(bytes, options);
  return load_module<OnnxModule>("onnx").import_model(bytes, path, options);
}

Graph importing(const std::function<Graph()>& import) {
  // Importers and their libraries build tables on first use, which a forked child must not find half built.
  const ForkDelay delay;
  try {
    return import();
  } catch (const Error& error) {
    // Whatever a tensor or a shape rule objects to while loading, the fault lies with the file.
    if (error.code() != ErrorCode::InvalidArgument && error.code() != ErrorCode::RunFailed) throw;
    fail(ErrorCode::InvalidModel, error.what());
  }
}

Graph load_verified(const Buffer& bytes, const std::optional<std::filesystem::path>& path,
                    const LoadOptions& options) {
  return importing([&] {
    Graph graph = import_graph(bytes, path, options);
    verify(graph);
    return graph;
  });
}

}  // namespace

Graph load_graph(const std::filesystem::path& path, const LoadOptions& options) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    return with_context([&] { return path.string(); },
                        [&] { return importing([&] { return generation::import_folder(path, options); }); });
  }
  const Buffer bytes = options.copy_weights ? copy_of_file(path) : map_file(path);
  return with_context([&] { return path.string(); },
                      [&] { return load_verified(bytes, std::filesystem::absolute(path), options); });
}

Graph load_graph(const Buffer& bytes, const LoadOptions& options) {
  return load_verified(bytes, std::nullopt, options);
}

}  // namespace tickgraph
