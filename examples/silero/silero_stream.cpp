// Streams a recording through Silero VAD, and prints the probability of speech for each 32 ms.
// usage: silero_stream MODEL WAV [DEVICE], where the recording is 16 kHz, mono and 16-bit
#include <array>
#include <cstdio>
#include <cstring>
#include <fstream>

#include <tickgraph/runtime/api/tickgraph.hpp>

namespace tg = tickgraph;

/// The model sees each chunk after the end of the one before.
constexpr int kChunk = 512;
constexpr int kContext = 64;

/// Moves to the first sample of a WAV file, and gives their count.
static size_t find_samples(std::istream& wav) {
  struct {
    char name[4];
    uint32_t bytes;
  } header{};
  wav.seekg(12);
  while (wav.read(reinterpret_cast<char*>(&header), sizeof(header))) {
    if (std::memcmp(header.name, "data", 4) == 0) return header.bytes / sizeof(int16_t);
    wav.seekg(header.bytes + header.bytes % 2, std::ios::cur);
  }
  throw std::runtime_error("the recording cannot be read as a WAV file");
}

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("usage: silero_stream MODEL WAV [DEVICE]");
  tg::Session session(argv[1], {argc > 3 ? argv[3] : "cpu"});

  std::array<float, kContext + kChunk> window{};
  float probability = 0;
  session.bind_input("input", tg::Value::view(window.data(), {1, kContext + kChunk}));
  session.bind_input("sr", tg::Value::scalar<int64_t>(16000));
  session.bind_output("output", tg::Value::view(&probability, {1, 1}));
  session.feed_back("stateN", "state", tg::Value::zeros(TG_FLOAT32, {2, 1, 128}));

  std::ifstream wav(argv[2], std::ios::binary);
  std::array<int16_t, kChunk> chunk{};
  for (size_t left = find_samples(wav) / kChunk; left > 0; --left) {
    if (!wav.read(reinterpret_cast<char*>(chunk.data()), sizeof(chunk))) break;
    std::copy(window.end() - kContext, window.end(), window.begin());
    for (int i = 0; i < kChunk; ++i) window[kContext + i] = chunk[i] / 32768.0F;
    session.run_bound();
    std::printf("%.7f\n", probability);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
