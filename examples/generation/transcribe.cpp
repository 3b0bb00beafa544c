// Whisper, from the features that log_mel.py saves to tokens, which are printed as they are made.
// usage: transcribe WHISPER_FOLDER FEATURES.f32 [DEVICE]
#include <fstream>
#include <iostream>

#include <tickgraph/runtime/api/tickgraph.hpp>

namespace tg = tickgraph;

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("usage: transcribe WHISPER_FOLDER FEATURES.f32 [DEVICE]");
  constexpr int64_t kBands = 80;
  constexpr int64_t kFrames = 3000;
  constexpr int64_t kStartOfTranscript = 50258;  // In the multilingual models.
  std::vector<float> features(kBands * kFrames);
  std::ifstream file(argv[2], std::ios::binary);
  if (!file.read(reinterpret_cast<char*>(features.data()), kBands * kFrames * sizeof(float)))
    throw std::runtime_error("the features must be 80 rows of 3,000 floats");

  tg::Session session(argv[1], {.device = argc > 3 ? argv[3] : "cpu"});
  const auto print = [](const tg::Value& row) {
    std::cout << *row.data<int64_t>() << ' ' << std::flush;
    return true;
  };
  session.run({{"input_features", tg::Value::view(features.data(), {1, kBands, kFrames})},
               {"prompt", tg::Value::of<int64_t>({1, 1}, {kStartOfTranscript})},
               {"max_new_tokens", tg::Value::scalar<int64_t>(448)}},
              {.on_row = print});
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
