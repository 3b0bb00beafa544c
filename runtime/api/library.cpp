#include <new>

#include <tickgraph/base/fork.h>
#include <tickgraph/base/log.h>
#include <tickgraph/base/os/processor.h>
#include <tickgraph/runtime/api/internal/objects.h>

namespace tickgraph::api {
namespace {

static_assert(TG_INVALID_ARGUMENT == static_cast<int>(ErrorCode::InvalidArgument) &&
              TG_INTERNAL_ERROR == static_cast<int>(ErrorCode::Internal));
static_assert(TG_LOG_WARNING == static_cast<int>(LogLevel::Warning));

// Keeping the exception keeps its message, with no copy that could fail.
thread_local std::exception_ptr last_exception;
thread_local const char* last_message = "";

[[maybe_unused]] const bool kWatchesForks = (watch_forks(), true);

const TypeInfo& info_of(tg_type type) {
  return type_info(type > 0 && type <= UINT8_MAX ? static_cast<DataType>(type) : DataType::Undefined);
}

}  // namespace

tg_status report_current_exception() noexcept {
  last_exception = std::current_exception();
  try {
    throw;
  } catch (const Error& error) {
    last_message = error.what();
    return static_cast<tg_status>(error.code());
  } catch (const std::bad_alloc&) {
    last_message = "the host is out of memory";
    return TG_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    last_message = error.what();
  } catch (...) {
    last_message = "something was thrown that is no std::exception";
  }
  return TG_INTERNAL_ERROR;
}

void check_index(size_t index, size_t count, const char* name) {
  if (index >= count)
    fail(ErrorCode::InvalidArgument, "there is no ", name, ' ', index, ": the count is ", count);
}

size_t stated_size(const void* from) {
  constexpr size_t kLargest = 65536;
  const size_t size = *static_cast<const size_t*>(from);
  if (size < sizeof(size_t) || size > kLargest)
    fail(ErrorCode::InvalidArgument, "a struct's size is ", size, ": start it with TG_INIT");
  return size;
}

void check_unknown_fields(const void* from, size_t known) {
  const auto* bytes = static_cast<const unsigned char*>(from);
  if (std::any_of(bytes + known, bytes + stated_size(from), [](unsigned char byte) { return byte != 0; }))
    fail(ErrorCode::Unsupported, "an option is set that tickgraph " TICKGRAPH_VERSION " does not have");
}

}  // namespace tickgraph::api

using namespace tickgraph;
using namespace tickgraph::api;

const char* tg_version() { return TICKGRAPH_VERSION; }

int32_t tg_api_version() { return TG_API_VERSION; }

const char* tg_last_error() { return last_message; }

tg_status tg_core_count(int32_t* count) {
  return guarded([&] { *required(count, "count") = os::usable_cores(); });
}

const char* tg_type_name(tg_type type) {
  // The names are literals, so they end in a zero.
  return info_of(type).type_class == TypeClass::None ? "" : info_of(type).name.begin();
}

size_t tg_type_size(tg_type type) { return type == TG_STRING ? 0 : info_of(type).size; }

tg_status tg_set_log_callback(tg_log_level threshold, tg_log_callback callback, void* context) {
  return guarded([&] {
    const Logger::Sink sink = [=](LogLevel level, const std::string& message) {
      callback(context, static_cast<tg_log_level>(level), message.c_str());
    };
    logger().set_sink(to_enum(threshold, LogLevel::Warning, "the log level"), callback ? sink : nullptr);
  });
}
