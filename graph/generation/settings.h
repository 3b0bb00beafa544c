#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tickgraph::generation {

/// When beam search stops looking for a better sequence, as `early_stopping` in transformers.
enum class BeamStop : uint8_t { WhenUnlikely, WhenEnoughAreFinished, WhenImpossible };

/// Two names for a port of a graph, in which `%d` stands for the number of a layer.
struct PortAlias {
  std::string own;
  /// What Optimum calls it.
  std::string usual;
};

/// What a folder's configuration files say. Options have the names and meanings that transformers gives them.
struct Settings {
  // The defaults of a run's inputs.
  double temperature = 0;
  int64_t top_k = 0;
  double top_p = 1;
  int64_t seed = -1;
  double repetition_penalty = 1;
  int64_t num_beams = 1;
  double length_penalty = 1;
  std::vector<int64_t> stop_tokens;

  // Rules that are built into the graph.
  std::optional<int64_t> pad_token;
  double min_p = 0;
  int64_t min_length = 0;
  int64_t min_new_tokens = 0;
  int64_t no_repeat_ngram_size = 0;
  bool renormalize_logits = false;
  BeamStop beam_stop = BeamStop::WhenUnlikely;
  std::vector<int64_t> suppressed;
  /// Suppressed as the first token that is neither given nor forced.
  std::vector<int64_t> suppressed_first;
  /// By position in the sequence, the only tokens that may stand there.
  std::map<int64_t, std::vector<int64_t>> forced;
  /// The only ones that may be token number `max_new_tokens`.
  std::vector<int64_t> forced_last;

  // Facts about the model.
  /// How many tokens it can read, if there is a limit.
  std::optional<int64_t> positions;
  /// These three are for graphs that do not declare them.
  std::optional<int64_t> vocabulary;
  std::optional<int64_t> cache_heads;
  std::optional<int64_t> head_size;
  bool has_encoder = false;
  /// Empty where the files have Optimum's names.
  std::string encoder_file;
  std::string decoder_file;
  std::vector<PortAlias> decoder_aliases;
  std::vector<PortAlias> encoder_output_aliases;
};

/// From `genai_config.json`, `generation_config.json` and `config.json`; the first to mention an option
/// decides it. Throws for an option that would change the tokens and is not implemented.
Settings read_settings(const std::filesystem::path& folder);

}  // namespace tickgraph::generation
