#pragma once

#include <stdexcept>
#include <string>

#include <tickgraph/base/text.h>

namespace tickgraph {

/// The C interface returns these numbers, so they never change.
enum class ErrorCode {
  InvalidArgument = 1,  ///< A call or an input that the model cannot accept.
  InvalidModel = 2,     ///< A damaged or inconsistent graph or file.
  Unsupported = 3,      ///< Valid, but not implemented or past a stated limit.
  Io = 4,
  RunFailed = 5,  ///< A node failed on these shapes or this data.
  OutOfMemory = 6,
  Device = 7,  ///< A device or its libraries are missing, or a driver call failed.
  Cancelled = 8,
  Timeout = 9,
  Internal = 10,
};

class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, text(parts...));
}

/// Calls `body`, and puts `where()` and a colon in front of the message of any Error that it throws.
template <class Where, class Body>
decltype(auto) with_context(const Where& where, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail(error.code(), where(), ": ", error.what());
  }
}

}  // namespace tickgraph
