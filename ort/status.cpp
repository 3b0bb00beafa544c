#include "entry.h"

struct OrtStatus {
  OrtErrorCode code = ORT_FAIL;
  std::string message;
};

namespace tickgraph::ort {
namespace {

/// Given when there is no memory for another, and never freed. Its message is short enough to need none.
OrtStatus out_of_memory{ORT_FAIL, "out of memory"};

OrtStatus* create_status(OrtErrorCode code, const char* message) noexcept {
  try {
    return new OrtStatus{code, message};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

OrtErrorCode code_for(tg_status status) {
  // clang-format off
  switch (status) {
    case TG_INVALID_ARGUMENT: return ORT_INVALID_ARGUMENT;
    case TG_INVALID_MODEL: return ORT_INVALID_PROTOBUF;
    case TG_UNSUPPORTED: return ORT_NOT_IMPLEMENTED;
    case TG_IO_ERROR: return ORT_NO_SUCHFILE;
    case TG_DEVICE_ERROR: return ORT_EP_FAIL;
    default: return ORT_FAIL;
  }
  // clang-format on
}

}  // namespace

OrtStatus* current_status() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return create_status(code_for(error.status()), error.what());
  } catch (const std::exception& error) {
    return create_status(ORT_FAIL, error.what());
  } catch (...) {
    return create_status(ORT_FAIL, "a callback threw an exception");
  }
}

void add_statuses(OrtApi& api) {
  api.CreateStatus = create_status;
  api.GetErrorCode = [](const OrtStatus* status) noexcept { return status->code; };
  api.GetErrorMessage = [](const OrtStatus* status) noexcept { return status->message.c_str(); };
  api.ReleaseStatus = [](OrtStatus* status) {
    if (status != &out_of_memory) delete status;
  };
}

}  // namespace tickgraph::ort
