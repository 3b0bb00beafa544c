#include "models.h"

namespace tickgraph::test {

#define CHECK_REFUSED(call, part)         \
  do {                                    \
    const tg_status status = (call);      \
    CHECK(status == TG_INVALID_ARGUMENT); \
    CHECK_FAILS(check(status), part);     \
  } while (false)

TEST_CASE("null, released and foreign handles are errors") {
  CHECK_REFUSED(tg_session_trim(nullptr), "session handle is null");
  CHECK_REFUSED(tg_model_release(nullptr), "model handle is null");

  tg_value* first = nullptr;
  tg_value* second = nullptr;
  REQUIRE(tg_value_create_none(&first) == TG_OK);
  REQUIRE(tg_value_release(first) == TG_OK);
  REQUIRE(tg_value_create_none(&second) == TG_OK);  // It takes the slot that the first had.
  CHECK_REFUSED(tg_value_describe(first, nullptr, nullptr), "value handle was released");
  CHECK_REFUSED(tg_value_release(first), "was released");
  CHECK_REFUSED(tg_session_trim(reinterpret_cast<tg_session*>(second)), "no session handle");
  CHECK(tg_value_release(second) == TG_OK);

  Session session(counter());
  const tg_input stale{"limit", first};
  CHECK_REFUSED(tg_session_run(session.handle(), &stale, 1, nullptr, nullptr),
                "input 'limit': the value handle");
}

TEST_CASE("null arguments are errors") {
  const Model model = counter();
  Session session(model);
  tg_model* loaded = model.handle();
  CHECK_REFUSED(tg_model_load(nullptr, nullptr, &loaded), "'path' is null");
  CHECK(loaded == nullptr);
  CHECK_REFUSED(tg_model_load_bytes(nullptr, 8, nullptr, &loaded), "'bytes' is null");
  CHECK_REFUSED(tg_model_save(model.handle(), nullptr), "'path' is null");
  CHECK_REFUSED(tg_model_describe(model.handle(), nullptr), "'info' is null");
  CHECK_REFUSED(tg_session_create(model.handle(), nullptr, nullptr), "'session' is null");
  CHECK_REFUSED(tg_session_run(session.handle(), nullptr, 1, nullptr, nullptr), "'inputs' is null");
  CHECK_REFUSED(tg_session_bind_output(session.handle(), nullptr, nullptr), "'name' is null");
  CHECK_REFUSED(tg_session_node_state(session.handle(), 0, nullptr), "'state' is null");
  CHECK_REFUSED(tg_op_create(nullptr, nullptr), "is null");
  CHECK_REFUSED(tg_session_order_streams(session.handle(), nullptr, nullptr), "no CUDA streams");
  CHECK_REFUSED(tg_device_count(nullptr), "'count' is null");
}

TEST_CASE("structs of older and newer headers are accepted") {
  const Model model = running_sum();
  struct {
    tg_session_options known = TG_INIT(tg_session_options);
    int64_t later = 0;
  } newer;
  newer.known.size = sizeof(newer);
  tg_session* session = nullptr;
  REQUIRE(tg_session_create(model.handle(), &newer.known, &session) == TG_OK);
  tg_session_release(session);
  newer.later = 1;
  CHECK(tg_session_create(model.handle(), &newer.known, &session) == TG_UNSUPPORTED);

  newer.known.size = offsetof(tg_session_options, threads);
  newer.known.threads = -1;
  REQUIRE(tg_session_create(model.handle(), &newer.known, &session) == TG_OK);
  tg_session_release(session);
  newer.known.size = 0;
  CHECK_REFUSED(tg_session_create(model.handle(), &newer.known, &session), "TG_INIT");

  tg_model_info older{.size = offsetof(tg_model_info, output_count), .output_count = 99};
  REQUIRE(tg_model_describe(model.handle(), &older) == TG_OK);
  CHECK(older.input_count == 2);
  CHECK(older.output_count == 99);
}

TEST_CASE("lent memory is given back once, when nothing refers to it") {
  Floats data{1, 2};
  int releases = 0;
  const auto count = [](void* context) { ++*static_cast<int*>(context); };
  tg_tensor tensor{.data = data.data(), .type = TG_FLOAT32, .rank = 1, .shape = {2}};
  tg_value* handle = nullptr;
  Session session(running_sum());
  REQUIRE(tg_value_wrap(&tensor, count, &releases, &handle) == TG_OK);
  session.bind_input("total", Value(handle));
  CHECK(session.run({{"sample", floats({1, 1})}})["next_total"].to_vector<float>() == Floats{2, 3});
  CHECK(releases == 0);
  session.bind_input("total", {});
  CHECK(releases == 1);

  tensor.offset = 1;
  CHECK_REFUSED(tg_value_wrap(&tensor, count, &releases, &handle), "not aligned");
  tensor = {.type = TG_FLOAT32, .rank = 1, .shape = {-2}};
  CHECK_REFUSED(tg_value_wrap(&tensor, count, &releases, &handle), "negative");
  tensor = {.type = 257};
  CHECK_REFUSED(tg_value_wrap(&tensor, count, &releases, &handle), "type 257");
  CHECK(releases == 1);
}

TEST_CASE("values hold strings, sequences and nothing") {
  const std::string with_zero("a\0b", 3);
  const Value strings = Value::strings({2}, {with_zero, ""});
  CHECK(strings.string(0) == with_zero);
  CHECK_FAILS(strings.string(2), "no element 2");
  std::array<tg_string, 2> all{};
  REQUIRE(tg_value_strings(strings.handle(), all.data(), all.size()) == TG_OK);
  CHECK(std::string(all[0].data, all[0].length) == with_zero);
  CHECK(all[1].length == 0);
  CHECK(tg_value_strings(strings.handle(), all.data(), 1) == TG_INVALID_ARGUMENT);
  CHECK(tg_value_strings(strings.handle(), nullptr, 2) == TG_INVALID_ARGUMENT);
  CHECK(tg_value_strings(floats({1, 2}).handle(), all.data(), 2) == TG_INVALID_ARGUMENT);
  CHECK_FAILS(Value::strings({3}, {"a"}), "holds 3 strings, not 1");

  const Value sequence = Value::sequence({floats({1}), floats({2, 3})});
  CHECK(sequence.size() == 2);
  CHECK(sequence.item(1).to_vector<float>() == Floats{2, 3});
  CHECK_FAILS(sequence.shape(), "expected a tensor");
  CHECK_FAILS(floats({1}).data<int32_t>(), "float32, not int32");
  CHECK(Value::none().kind() == TG_VALUE_NONE);
}

TEST_CASE("the log goes to the callback, until it is removed") {
  size_t messages = 0;
  set_log_callback(TG_LOG_DEBUG, [&](tg_log_level, std::string_view) { ++messages; });
  Session(counter()).run(up_to(1));
  set_log_callback(TG_LOG_DEBUG, nullptr);
  const size_t logged = messages;
  CHECK(logged > 0);
  Session(counter()).run(up_to(1));
  CHECK(messages == logged);
}

}  // namespace tickgraph::test
