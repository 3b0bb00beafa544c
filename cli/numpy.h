#pragma once

#include <functional>

#include <tickgraph/runtime/api/session.hpp>

/// NumPy's `.npy` and `.npz` files, in memory. Errors do not name the file.
namespace tickgraph::cli {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
inline constexpr std::string_view kZipMagic = "PK";

/// False for those that only `ml_dtypes` has.
inline bool is_numpy_type(tg_type type) { return type < TG_BFLOAT16; }

/// NumPy saves a type that it lacks as nameless bytes. Those are taken to be `expected`, if its size fits.
Value decode_npy(std::string_view bytes, tg_type expected = TG_UNDEFINED);
/// The tensor's type must be NumPy's.
std::string encode_npy(const Value& tensor);

struct NpzMember {
  /// Without `.npy`.
  std::string name;
  std::string npy;
};

std::vector<NpzMember> decode_npz(std::string_view bytes);
std::string encode_npz(const std::vector<NpzMember>& members);

}  // namespace tickgraph::cli
