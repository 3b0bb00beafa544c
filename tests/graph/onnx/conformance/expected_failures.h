#pragma once

#include <string_view>
#include <vector>

namespace tickgraph::test {

struct ExpectedFailures {
  std::string_view reason;
  /// Part of the message with which each of the cases fails.
  std::string_view symptom;
  std::vector<std::string_view> cases;
  /// Whether a run may pass by luck.
  bool random = false;
};

inline const std::vector<ExpectedFailures>& expected_failures() {
  static const std::vector<ExpectedFailures> list{
      {"Decoding pictures is left to the application.",
       "not supported:\n  ImageDecoder",
       {"test_image_decoder_decode_bmp_rgb", "test_image_decoder_decode_jpeg2k_rgb",
        "test_image_decoder_decode_jpeg_bgr", "test_image_decoder_decode_jpeg_grayscale",
        "test_image_decoder_decode_jpeg_rgb", "test_image_decoder_decode_png_rgb",
        "test_image_decoder_decode_pnm_rgb", "test_image_decoder_decode_tiff_rgb",
        "test_image_decoder_decode_webp_rgb"}},
      {"Graphs are not differentiated.",
       "not supported:\n  ai.onnx.preview.training:Gradient",
       {"test_gradient_of_add", "test_gradient_of_add_and_mul"}},
      {"One expected element is rounding noise of 1.9e-7, above the tolerance; the exact value is 0.",
       "element 101 of",
       {"test_dft_inverse", "test_dft_inverse_opset19"}},
      {"The expected values are NumPy's, rounded to float16 at each step of a softmax.",
       "output 0: element 12 of",
       {"test_attention_4d_causal_fp16_expanded"}},
      {"It counts the cells by which a last window overhangs the padding. PyTorch and ONNX Runtime do not.",
       "output 0: element 8 of",
       {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}},
      {"The expected values are a draw from NumPy's generator, in a state that the case does not give.",
       "output 0: element",
       {"test_bernoulli", "test_bernoulli_double", "test_bernoulli_double_expanded",
        "test_bernoulli_expanded", "test_bernoulli_seed", "test_bernoulli_seed_expanded"},
       true},
  };
  return list;
}

}  // namespace tickgraph::test
