#include <array>
#include <utility>

#include "options.h"

namespace tickgraph::ort {
namespace {

/// Programs built for later releases index past the end of OrtApi. Each release has added under 100 entries.
constexpr size_t kLaterEntries = 1024;

struct Table {
  OrtApi api;
  std::array<Entry<>, kLaterEntries> later;
};

/// An entry that cannot return a status does nothing, and returns null or 0.
template <class Result, class... Arguments, bool kNoexcept, class Name>
void set_missing(Result (*&entry)(Arguments...) noexcept(kNoexcept), Name /*name*/) {
  entry = [](Arguments... /*arguments*/) noexcept -> Result {
    if constexpr (std::is_same_v<Result, OrtStatus*>) {
      return status_of([] { not_implemented(Name{}()); });
    } else {
      return Result();
    }
  };
}

[[gnu::noinline]] OrtStatus* later_status(size_t index) noexcept {
  return status_of([&] {
    not_implemented("entry " + std::to_string(sizeof(OrtApi) / sizeof(Entry<>) + index) +
                    " of OrtApi, which is newer than API version " + std::to_string(ORT_API_VERSION));
  });
}

template <size_t Index>
OrtStatus* later_entry() noexcept {
  return later_status(Index);
}

template <size_t... Indices>
constexpr std::array<Entry<>, kLaterEntries> later_entries(std::index_sequence<Indices...> /*indices*/) {
  return {later_entry<Indices>...};
}

constexpr const char* kEntryNames[] = {
#define ENTRY(name) #name,
#include "entries.inc"
#undef ENTRY
};
static_assert(std::size(kEntryNames) == sizeof(OrtApi) / sizeof(Entry<>));

Table make_table() {
  Table table{{}, later_entries(std::make_index_sequence<kLaterEntries>())};
#define ENTRY(name) set_missing(table.api.name, [] { return "OrtApi::" #name; });
#include "entries.inc"
#undef ENTRY
  for (const auto add :
       {add_statuses, add_environment, add_session_options, add_run_options, add_providers, add_memory,
        add_type_info, add_values, add_strings, add_sessions, add_metadata, add_bindings})
    add(table.api);
  return table;
}

const OrtApi* get_api(uint32_t version) noexcept {
  static const Table table = make_table();
  return version == 0 ? nullptr : &table.api;
}

/// ONNX Runtime's second number is its API version.
const char* version_string() noexcept {
  static const std::string version = "1." + std::to_string(ORT_API_VERSION) + ".0";
  return version.c_str();
}

}  // namespace
}  // namespace tickgraph::ort

extern "C" {

TG_API const OrtApiBase* OrtGetApiBase() noexcept {
  static const OrtApiBase base{tickgraph::ort::get_api, tickgraph::ort::version_string};
  return &base;
}

TG_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* /*options*/,
                                                               int /*use_arena*/) noexcept {
  return nullptr;
}

TG_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions* options,
                                                                int device_id) noexcept {
  OrtCUDAProviderOptions cuda;
  cuda.device_id = device_id;
  return tickgraph::ort::get_api(1)->SessionOptionsAppendExecutionProvider_CUDA(options, &cuda);
}
}
