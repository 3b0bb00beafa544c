/* Runs the model that branch_and_loop saves, from C.
 * cc c_interface.c $(pkg-config --cflags --libs tickgraph) && ./a.out FILE.tg */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <tickgraph/runtime/api/tickgraph.h>

static void check(tg_status status) {
  if (status == TG_OK) return;
  fprintf(stderr, "error %d: %s\n", status, tg_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  tg_model* model;
  tg_session* session;
  check(tg_model_load(argc == 2 ? argv[1] : NULL, NULL, &model));
  check(tg_session_create(model, NULL, &session));
  check(tg_model_release(model));

  int64_t start = 27;
  const tg_tensor scalar = {.data = &start, .type = TG_INT64};
  tg_input input = {.name = "start"};
  check(tg_value_wrap(&scalar, NULL, NULL, &input.value));

  tg_run_options options = TG_INIT(tg_run_options);
  options.timeout_ns = 5000000000;
  tg_value* result;
  check(tg_session_run(session, &input, 1, &options, &result));

  tg_tensor path;
  check(tg_value_tensor(result, &path));
  printf("%" PRId64 " steps, the first to %" PRId64 "\n", path.shape[0], *(const int64_t*)path.data);

  check(tg_value_release(result));
  check(tg_value_release(input.value));
  check(tg_session_release(session));
  if (tg_session_trim(session) == TG_INVALID_ARGUMENT) puts(tg_last_error());
  return 0;
}
