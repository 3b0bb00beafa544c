#include <algorithm>

#include <tickgraph/graph/generation/folder.h>

namespace tickgraph::generation {
namespace {

namespace fs = std::filesystem;

/// Finds an export's graphs, in its folder or, as on model hubs, in the folder `onnx` inside it.
class PartFinder {
 public:
  PartFinder(fs::path folder, const LoadOptions& options) : folder_(std::move(folder)), options_(options) {
    for (const char* place : {"", "onnx"}) {
      std::error_code error;
      for (fs::directory_iterator at(folder_ / place, error), end; !error && at != end; at.increment(error)) {
        if (at->path().extension() == ".onnx") files_.push_back(place / at->path().filename());
      }
    }
    std::ranges::sort(files_);
  }

  /// `STEM.onnx`, or else the only file whose name adds a suffix to that, such as `_quantized`.
  std::optional<fs::path> find(const std::string& stem) const {
    std::vector<std::string> variants;
    for (const fs::path& file : files_) {
      const std::string own = file.stem();
      if (own == stem) return file;
      if (own.starts_with(stem + '_') && !own.starts_with(stem + "_merged")) variants.push_back(file);
    }
    if (variants.size() > 1)
      fail(ErrorCode::InvalidModel, stem, ".onnx is missing: keep just one of ", variants, " in its place");
    return variants.empty() ? std::nullopt : std::optional<fs::path>(variants.front());
  }

  fs::path require(const std::string& stem) const {
    const std::optional<fs::path> file = find(stem);
    if (!file) fail(ErrorCode::InvalidModel, stem, ".onnx is missing");
    return *file;
  }

  Part load(const fs::path& file) const {
    if (file.is_absolute() || std::ranges::count(file, "..") > 0)
      fail(ErrorCode::InvalidModel, "the configuration names ", file.string(),
           ", which is outside the folder");
    if (std::error_code ignored; !fs::is_regular_file(folder_ / file, ignored))
      fail(ErrorCode::InvalidModel, file.string(), " is missing");
    return {file, load_graph(folder_ / file, options_)};
  }

 private:
  fs::path folder_;
  const LoadOptions& options_;
  std::vector<fs::path> files_;
};

std::optional<std::string> usual_name(std::string_view name, const PortAlias& alias) {
  const size_t mark = alias.own.find("%d");
  const size_t usual_mark = alias.usual.find("%d");
  if (mark == std::string::npos || usual_mark == std::string::npos)
    return name == alias.own ? std::optional(alias.usual) : std::nullopt;
  if (!name.starts_with(alias.own.substr(0, mark))) return std::nullopt;
  const std::string_view layer = name.substr(mark, name.find_first_not_of("0123456789", mark) - mark);
  if (layer.empty() || name.substr(mark + layer.size()) != alias.own.substr(mark + 2)) return std::nullopt;
  return std::string(alias.usual).replace(usual_mark, 2, layer);
}

template <class Ports>
void give_usual_names(Ports& ports, const std::vector<PortAlias>& aliases) {
  for (auto& port : ports) {
    for (const PortAlias& alias : aliases) {
      if (std::optional<std::string> name = usual_name(port.name, alias)) {
        port.name = *std::move(name);
        break;
      }
    }
  }
}

void load_decoder(const PartFinder& finder, Export& to) {
  if (!to.settings.decoder_file.empty()) {
    to.decoder = finder.load(to.settings.decoder_file);
  } else if (const std::optional<fs::path> merged = finder.find("decoder_model_merged")) {
    to.decoder = finder.load(*merged);
  } else if (const std::optional<fs::path> later = finder.find("decoder_with_past_model")) {
    to.first_decoder = finder.load(finder.require("decoder_model"));
    to.decoder = finder.load(*later);
  } else {
    to.decoder = finder.load(finder.require(to.encoder ? "decoder_model_merged" : "model"));
  }
  give_usual_names(to.decoder.graph.inputs, to.settings.decoder_aliases);
  give_usual_names(to.decoder.graph.outputs, to.settings.decoder_aliases);
}

}  // namespace

Export read_export(const fs::path& folder, const LoadOptions& options) {
  Export result{.name = (fs::absolute(folder) / "").lexically_normal().parent_path().filename(),
                .settings = read_settings(folder)};
  const Settings& settings = result.settings;
  const PartFinder finder(folder, options);
  // An encoder-decoder's configuration also comes with an export of its decoder alone.
  if (finder.find("encoder_model") || (settings.has_encoder && !finder.find("model")) ||
      !settings.encoder_file.empty()) {
    result.encoder = finder.load(settings.encoder_file.empty() ? finder.require("encoder_model")
                                                               : fs::path(settings.encoder_file));
    give_usual_names(result.encoder->graph.outputs, settings.encoder_output_aliases);
  }
  load_decoder(finder, result);
  return result;
}

}  // namespace tickgraph::generation
