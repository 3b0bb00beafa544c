/* The C interface of tickgraph. docs/embedding.md is its guide.
 *
 * Errors.   A call that fails returns a status other than TG_OK, and tg_last_error says why.
 * Handles.  A handle is a checked number, not an address: a null or released one gives TG_INVALID_ARGUMENT.
 *           Objects keep what they need alive, so handles may be released in any order.
 * Structs.  One whose first field is `size` may grow. Start it with TG_INIT; zero is every field's default.
 * Threads.  Models, values and ops may be shared between threads. A session serves one thread at a time.
 * Forks.    A forked child may go on with models, values and idle CPU sessions, but not with a GPU.
 */
#ifndef TICKGRAPH_RUNTIME_API_TICKGRAPH_H
#define TICKGRAPH_RUNTIME_API_TICKGRAPH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TG_API __attribute__((visibility("default")))
/** Rises when something is added. Nothing is ever removed or changed. */
#define TG_API_VERSION 3
#define TG_MAX_RANK 16

/** `tg_run_options options = TG_INIT(tg_run_options);` */
#ifdef __cplusplus
#define TG_INIT(type)           \
  [] {                          \
    type zeroed{};              \
    zeroed.size = sizeof(type); \
    return zeroed;              \
  }()
#else
#define TG_INIT(type) {.size = sizeof(type)}
#endif

typedef struct tg_model tg_model;
typedef struct tg_session tg_session;
typedef struct tg_value tg_value;
typedef struct tg_op tg_op;

/* Library */

typedef int32_t tg_status;
enum {
  TG_OK = 0,
  TG_INVALID_ARGUMENT = 1, /**< A call or an input that cannot be accepted. */
  TG_INVALID_MODEL = 2,    /**< A damaged or inconsistent graph or file. */
  TG_UNSUPPORTED = 3,      /**< Valid, but not implemented or past a stated limit. */
  TG_IO_ERROR = 4,
  TG_RUN_FAILED = 5, /**< A node failed on these shapes or this data. */
  TG_OUT_OF_MEMORY = 6,
  TG_DEVICE_ERROR = 7, /**< A device or its libraries are missing, or a driver call failed. */
  TG_CANCELLED = 8,
  TG_TIMEOUT = 9,
  TG_INTERNAL_ERROR = 10
};

/** As `1.2.3`. */
TG_API const char* tg_version(void);
/** The TG_API_VERSION that the library was built with. */
TG_API int32_t tg_api_version(void);
/** The message of this thread's latest failed call, valid until its next one. Never null. */
TG_API const char* tg_last_error(void);

typedef int32_t tg_log_level;
enum { TG_LOG_DEBUG = 0, TG_LOG_INFO = 1, TG_LOG_WARNING = 2 };
typedef void (*tg_log_callback)(void* context, tg_log_level level, const char* message);

/** Sends messages from `threshold` up to `callback`, one at a time, from any thread. With a null one, the
 * default, nothing is logged. Once this returns, the previous callback is never called again. */
TG_API tg_status tg_set_log_callback(tg_log_level threshold, tg_log_callback callback, void* context);

typedef struct tg_device_info {
  size_t size;
  /** As tg_session_options takes it. */
  const char* name;
  const char* description;
  uint64_t memory_bytes;
  /** False for an entry that stands for a whole kind; its description says what is missing. */
  bool available;
} tg_device_info;

/** Devices are looked for once, on first use, which loads the GPU back ends. */
TG_API tg_status tg_device_count(size_t* count);
TG_API tg_status tg_device_describe(size_t index, tg_device_info* info);
/** The thread count that uses the whole CPU: the physical cores, within the process's affinity and cgroup
 * quota. */
TG_API tg_status tg_core_count(int32_t* count);

/* Values: tensors, sequences of tensors and the empty optional. A full optional is just its content. */

/** Numbered as in ONNX. A type narrower than a byte takes a byte per element, in the low bits. */
typedef int32_t tg_type;
enum {
  TG_UNDEFINED = 0,
  TG_FLOAT32 = 1,
  TG_UINT8 = 2,
  TG_INT8 = 3,
  TG_UINT16 = 4,
  TG_INT16 = 5,
  TG_INT32 = 6,
  TG_INT64 = 7,
  TG_STRING = 8,
  TG_BOOL = 9,
  TG_FLOAT16 = 10,
  TG_FLOAT64 = 11,
  TG_UINT32 = 12,
  TG_UINT64 = 13,
  TG_BFLOAT16 = 16,
  TG_FLOAT8_E4M3FN = 17,
  TG_FLOAT8_E4M3FNUZ = 18,
  TG_FLOAT8_E5M2 = 19,
  TG_FLOAT8_E5M2FNUZ = 20,
  TG_UINT4 = 21,
  TG_INT4 = 22,
  TG_FLOAT4_E2M1 = 23,
  TG_FLOAT8_E8M0 = 24,
  TG_UINT2 = 25,
  TG_INT2 = 26
};

/** As NumPy or ml_dtypes spells it. Empty for a number that names no type. */
TG_API const char* tg_type_name(tg_type type);
/** Bytes per element. 0 for strings, and for a number that names no type. */
TG_API size_t tg_type_size(tg_type type);

typedef int32_t tg_memory;
enum { TG_MEMORY_HOST = 0, TG_MEMORY_PINNED = 1, TG_MEMORY_CUDA = 2, TG_MEMORY_OPENCL = 3 };

/** Describes a dense row-major array. It owns nothing. */
typedef struct tg_tensor {
  /** An address aligned to the element size or, on OpenCL, a `cl_mem`. Null for strings. */
  void* data;
  /** Bytes from `data` to the first element. tickgraph reports 0, except on OpenCL. */
  size_t offset;
  tg_type type;
  tg_memory memory;
  int32_t device_index;
  int32_t rank;
  int64_t shape[TG_MAX_RANK];
} tg_tensor;

/** Any bytes. Those that tickgraph gives out are also followed by a zero. */
typedef struct tg_string {
  const char* data;
  size_t length;
} tg_string;

typedef int32_t tg_value_kind;
enum { TG_VALUE_NONE = 0, TG_VALUE_TENSOR = 1, TG_VALUE_SEQUENCE = 2 };

/** Lends the caller's memory, with no copy. If the call succeeds, `release` (which may be null) is called
 * once, on any thread, when tickgraph no longer refers to that memory. */
TG_API tg_status tg_value_wrap(const tg_tensor* tensor, void (*release)(void* context), void* context,
                               tg_value** value);
/** A host tensor of zeros, to be filled through tg_value_tensor. */
TG_API tg_status tg_value_create_tensor(tg_type type, const int64_t* shape, size_t rank, tg_value** value);
/** Copies `count` strings, one for each element. */
TG_API tg_status tg_value_create_strings(const int64_t* shape, size_t rank, const tg_string* strings,
                                         size_t count, tg_value** value);
/** Shares the items' elements. */
TG_API tg_status tg_value_create_sequence(tg_value* const* items, size_t count, tg_value** value);
TG_API tg_status tg_value_create_none(tg_value** value);
/** Parses ONNX's TensorProto or, as the flags say, its SequenceProto or OptionalProto. `name` may be null;
 * what it receives is valid until this thread calls the function again. */
TG_API tg_status tg_value_read_onnx(const void* bytes, size_t length, bool sequence, bool optional,
                                    const char** name, tg_value** value);
/** Another handle to the same elements. */
TG_API tg_status tg_value_share(tg_value* value, tg_value** shared);
TG_API tg_status tg_value_release(tg_value* value);

/** `count` is a tensor's elements or a sequence's items. Either result may be null. */
TG_API tg_status tg_value_describe(tg_value* value, tg_value_kind* kind, size_t* count);
/** The elements stay valid for as long as the handle does, as do those of tg_value_string. */
TG_API tg_status tg_value_tensor(tg_value* value, tg_tensor* tensor);
TG_API tg_status tg_value_string(tg_value* value, size_t index, tg_string* string);
/** All of them in one call. `count` must be the number of elements. */
TG_API tg_status tg_value_strings(tg_value* value, tg_string* strings, size_t count);
/** A new handle to one item of a sequence. */
TG_API tg_status tg_value_item(tg_value* value, size_t index, tg_value** item);

/* Custom ops */

/** A named list of which exactly one pointer is set, unless it is empty. A scalar is a list of one. */
typedef struct tg_attribute {
  const char* name;
  size_t count;
  const int64_t* integers;
  const double* reals;
  const tg_string* strings;
  /** One numeric tensor on the host. */
  const tg_tensor* tensor;
} tg_attribute;

/** One call of a custom op, valid until it returns. An input that is left out has type TG_UNDEFINED. */
typedef struct tg_op_call {
  size_t size;
  const tg_attribute* attributes;
  size_t attribute_count;
  const tg_tensor* inputs;
  size_t input_count;
  tg_tensor* outputs;
  size_t output_count;
  /** The `cudaStream_t` for `launch_cuda`. */
  void* stream;
} tg_op_call;

/** Returns null, or a message that says why it failed, which tickgraph copies at once. */
typedef const char* (*tg_op_function)(void* context, const tg_op_call* call);

/** An op on numeric tensors. Its functions may be called from several threads at once. */
typedef struct tg_op_definition {
  size_t size;
  const char* domain;
  const char* name;
  /** Sets each output's type, rank and shape from those of the inputs, which have no data yet. */
  tg_op_function infer;
  /** Writes every element of the outputs, on the host. */
  tg_op_function compute;
  /** Optional. Queues the same work on device memory, on the call's stream, without waiting for it. */
  tg_op_function launch_cuda;
  void* context;
  /** Optional. If tg_op_create succeeds, it is called once, when no handle or model has the op. */
  void (*release)(void* context);
} tg_op_definition;

TG_API tg_status tg_op_create(const tg_op_definition* definition, tg_op** op);
TG_API tg_status tg_op_release(tg_op* op);

/* Models: a verified graph, and the weights and plans that its sessions share. */

typedef struct tg_load_options {
  size_t size;
  tg_op* const* custom_ops;
  size_t custom_op_count;
  /** Loads a `.tg` file without reading its weights. Structure and meaning are still verified. */
  bool skip_checksums;
  /** Ignored: programs built for API version 1 have padding here. */
  char reserved[7];
  /** Reads files into memory instead of mapping them, so that they may be overwritten afterwards. */
  bool copy_weights;
} tg_load_options;

/** An input or output, as the model declares it. Its strings last as long as the model's handle. */
typedef struct tg_port {
  size_t size;
  const char* name;
  tg_type type;
  /** -1 if unknown. */
  int32_t rank;
  /** -1 for a dynamic size. */
  int64_t shape[TG_MAX_RANK];
  /** The names of the axes, or empty strings. They are hints: axes with one name need not be equal. */
  const char* labels[TG_MAX_RANK];
  bool sequence;
  bool optional;
  bool has_default;
} tg_port;

typedef struct tg_model_info {
  size_t size;
  const char* name;
  size_t input_count;
  size_t output_count;
  /** The nodes of the user's model, nested ones too. */
  size_t node_count;
  /** What the model says of itself, or empty strings. They last as long as the model's handle. */
  const char* producer;
  const char* producer_version;
  const char* domain;
  const char* description;
  const char* graph_description;
  /** Null if the model states none. */
  const int64_t* version;
  size_t property_count;
} tg_model_info;

/** Reads a `.tg`, ONNX or SameDiff file, told apart by content, or an exported decoder's folder. `options`
 * may be null, here and below. */
TG_API tg_status tg_model_load(const char* path, const tg_load_options* options, tg_model** model);
/** The same from memory, which is copied. */
TG_API tg_status tg_model_load_bytes(const void* bytes, size_t length, const tg_load_options* options,
                                     tg_model** model);
/** Writes a `.tg` file. Whatever goes wrong, `path` holds either its old content or all of the new. */
TG_API tg_status tg_model_save(tg_model* model, const char* path);
TG_API tg_status tg_model_describe(tg_model* model, tg_model_info* info);
TG_API tg_status tg_model_input(tg_model* model, size_t index, tg_port* port);
TG_API tg_status tg_model_output(tg_model* model, size_t index, tg_port* port);
/** One of the free-form entries of the model's metadata, valid as long as the model's handle. */
TG_API tg_status tg_model_property(tg_model* model, size_t index, tg_string* key, tg_string* value);
/** If the model calls each row of this output a map, as ONNX's ZipMap does, a new handle to the keys of its
 * columns. Otherwise null. */
TG_API tg_status tg_model_map_keys(tg_model* model, size_t output, tg_value** keys);
TG_API tg_status tg_model_release(tg_model* model);

/* Sessions: everything that a run changes. */

typedef int32_t tg_precision;
enum { TG_PRECISION_FP32 = 0, TG_PRECISION_TF32 = 1, TG_PRECISION_FP16 = 2, TG_PRECISION_BF16 = 3 };

/** How a GPU runs branches and loops. All but the first are for tests and comparisons. */
typedef int32_t tg_control;
enum {
  TG_CONTROL_AUTOMATIC = 0,
  TG_CONTROL_HOST = 1,
  TG_CONTROL_CONDITIONAL_NODES = 2,
  TG_CONTROL_PERSISTENT_KERNEL = 3
};

typedef struct tg_session_options {
  size_t size;
  /** `cpu` (the default), `cuda[:N]` or `opencl[:N]`. */
  const char* device;
  /** Where compiled GPU kernels are kept. By default, in the user's cache folder. */
  const char* cache_folder;
  /** The caller's `cudaStream_t` or `cl_command_queue`, which must outlive the session and its results.
   * By default the session has its own; `cudaStreamLegacy` names CUDA's default stream. */
  void* stream;
  /** The most bytes to take from the device. */
  uint64_t memory_limit;
  /** 1 by default. */
  int32_t threads;
  tg_precision precision;
  tg_control control;
  bool no_optimize;
  /** Profiles every run. After the first 100, only a sample of them is timed node by node, unless their node
   * states are read; TG_PROFILING_ON times a run in any case. */
  bool profile;
} tg_session_options;

typedef struct tg_input {
  const char* name;
  tg_value* value;
} tg_input;

typedef int32_t tg_profiling;
enum { TG_PROFILING_AS_SESSION = 0, TG_PROFILING_ON = 1, TG_PROFILING_OFF = 2 };

typedef struct tg_run_options {
  size_t size;
  /** The values wanted, which may be any that the model names. By default, its outputs. */
  const char* const* outputs;
  size_t output_count;
  /** The run ends with TG_TIMEOUT after this long, which includes any compiling. */
  int64_t timeout_ns;
  /** Asked now and then on the thread that runs or waits; true cancels the run. */
  bool (*interrupted)(void* context);
  void* interrupted_context;
  tg_profiling profiling;
  /** Leaves results that are not bound in the device's memory. */
  bool keep_on_device;
  /** Given what each trip of a loop adds to a stacked output, on the host, as soon as it is made. It is
   * called on the thread that runs, and the handle is released when it returns. False cancels the run. */
  bool (*on_row)(void* context, tg_value* row);
  void* on_row_context;
  /** Which of the values wanted `on_row` is for. By default, the first that a loop stacks. */
  const char* streamed;
} tg_run_options;

TG_API tg_status tg_session_create(tg_model* model, const tg_session_options* options, tg_session** session);
/** Cancels a run that was started and not waited for. */
TG_API tg_status tg_session_release(tg_session* session);

/** Runs the model. An input that is not given comes from its binding, its feedback or its default; inputs
 * are only read. `results` is null, or has room for one new handle for each value wanted. Results stay
 * valid after later runs and after the session. After any failure the session can run again. */
TG_API tg_status tg_session_run(tg_session* session, const tg_input* inputs, size_t input_count,
                                const tg_run_options* options, tg_value** results);
/** tg_session_run in two halves. On a GPU the work is on the stream when this returns; on the CPU it goes to
 * a thread of the session. Until tg_session_wait, the elements of inputs and bound outputs must be left
 * alone, except in order on that stream, and the session accepts only cancel and release. */
TG_API tg_status tg_session_start(tg_session* session, const tg_input* inputs, size_t input_count,
                                  const tg_run_options* options);
TG_API tg_status tg_session_wait(tg_session* session, tg_value** results);
/** Compiles what tg_session_run would need for inputs of these shapes, and runs nothing. Their elements
 * matter only where they decide a size. An input that declares all its sizes may be left out. Bound and fed
 * values stay as they are, and the node states are cleared. */
TG_API tg_status tg_session_prepare(tg_session* session, const tg_input* inputs, size_t input_count,
                                    const tg_run_options* options);
/** For any thread. The run in progress ends with TG_CANCELLED; without one, nothing happens. */
TG_API tg_status tg_session_cancel(tg_session* session);

/** Later runs read this input from `value`, whose elements may change between them. Null unbinds. */
TG_API tg_status tg_session_bind_input(tg_session* session, const char* name, tg_value* value);
/** Later runs write this output into `value`, a tensor of its type with at least as many elements, which may
 * also be an input. The result is a view of it with the true shape. Null unbinds. */
TG_API tg_status tg_session_bind_output(tg_session* session, const char* name, tg_value* value);
/** Makes `output` of each run that succeeds the `input` of the next, without leaving the device. The first
 * run reads a copy of `initial` or, if that is null, the input's default. The output's result is a null
 * handle, unless the run names it and so gets a copy. A null `output` ends the feedback. */
TG_API tg_status tg_session_feed_back(tg_session* session, const char* output, const char* input,
                                      tg_value* initial);
/** Puts every fed input back to its initial value. */
TG_API tg_status tg_session_reset(tg_session* session);

/** What one node did in the last run; docs/node-states.md defines the fields. -1 stands for none. */
typedef struct tg_node_state {
  size_t size;
  const char* name;
  const char* op;
  const char* path;
  int64_t id;
  /** The branch or loop that holds it. */
  int64_t parent;
  uint64_t executions;
  int64_t branch;
  /** One for each of `arm_count` arms; none unless it is a branch. */
  const uint64_t* branch_counts;
  size_t arm_count;
  int64_t trips;
  int64_t inner_ns;
  int64_t outer_ns;
  int64_t group;
  bool active;
  bool executed;
} tg_node_state;

/** Ids run from 0 to the model's `node_count`. The pointers are valid until the session's next run. */
TG_API tg_status tg_session_node_state(tg_session* session, size_t id, tg_node_state* state);

/** Of the device's allocator, which sessions of one model share if their options are equal. */
typedef struct tg_memory_statistics {
  size_t size;
  uint64_t live_bytes;
  uint64_t cached_bytes;
  /** Since the last trim. */
  uint64_t peak_bytes;
  /** 0 for none. */
  uint64_t limit;
  /** Requests that the cache served, those that it could not, and buffers that it dropped. */
  uint64_t hits;
  uint64_t misses;
  uint64_t evictions;
} tg_memory_statistics;

typedef int32_t tg_grouping;
enum { TG_BY_SHAPE = 0, TG_BY_HOLDER = 1 };

/** The buffers of one shape, or the live ones of one holder. */
typedef struct tg_memory_usage {
  size_t size;
  uint64_t bytes;
  uint64_t live_buffers;
  /** By shape: what the buffers were asked for by, how many wait in the cache, and how often they served. */
  tg_type type;
  uint64_t length;
  uint64_t cached_buffers;
  uint64_t uses;
  /** By holder: a word such as `arena` or `weights`, which is never freed, and a node's id or -1. */
  const char* role;
  int64_t node;
} tg_memory_usage;

/** An uninitialised tensor from the session's allocator, on its device and under its limit. */
TG_API tg_status tg_session_allocate(tg_session* session, tg_type type, const int64_t* shape, size_t rank,
                                     tg_value** value);
/** Copies between numeric tensors of one type and element count, on the host or the session's device, in
 * order with its runs. Host memory may be read or reused as soon as it returns. */
TG_API tg_status tg_session_copy(tg_session* session, tg_value* from, tg_value* to);
/** The stream that the session's work goes to. Null on the CPU. */
TG_API tg_status tg_session_stream(tg_session* session, void** stream);
/** Makes work that is queued on `later` from now on wait for all that is queued on `earlier` so far. Both are
 * `cudaStream_t`s of a CUDA session's device. With a null `later` this thread waits instead. It is for any
 * thread, also during a run. */
TG_API tg_status tg_session_order_streams(tg_session* session, void* earlier, void* later);
TG_API tg_status tg_session_memory(tg_session* session, tg_memory_statistics* statistics);
/** Shows `visit` each group, the largest first. */
TG_API tg_status tg_session_memory_usage(tg_session* session, tg_grouping grouping,
                                         void (*visit)(void* context, const tg_memory_usage* usage),
                                         void* context);
/** Gives the arena and all cached buffers back to the system. */
TG_API tg_status tg_session_trim(tg_session* session);

#ifdef __cplusplus
}
#endif

#endif
