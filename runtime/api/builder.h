/* Building a model in code. The conventions of tickgraph.h hold. Each op, branch and loop is one node, with
 * its own node state. Structure is checked by tg_builder_finish, and types and shapes when the model runs. */
#ifndef TICKGRAPH_RUNTIME_API_BUILDER_H
#define TICKGRAPH_RUNTIME_API_BUILDER_H

#include <tickgraph/runtime/api/tickgraph.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tg_builder tg_builder;

/** A value in one builder's graph. */
typedef int32_t tg_edge;
enum { TG_NO_EDGE = -1 };

/** Those that a builder gives out are valid until its next call. */
typedef struct tg_edges {
  const tg_edge* data;
  size_t count;
} tg_edges;

typedef struct tg_node {
  size_t size;
  /** A core op, such as `MatMul` or `Switch`, or an element-wise function, such as `Add`. Null with
   * `custom_op`. */
  const char* op;
  tg_op* custom_op;
  /** Optional. It also names the first output; later ones are `NAME:1` and so on. */
  const char* name;
  /** TG_NO_EDGE leaves an optional input out. */
  tg_edges inputs;
  const tg_attribute* attributes;
  size_t attribute_count;
  /** 1 by default. */
  size_t output_count;
} tg_node;

/** Adds the nodes of one arm or loop body, which may read any edge made before it in an enclosing one. It
 * points `results` at storage that outlasts its return. False makes the call and the builder fail. */
typedef bool (*tg_region_function)(void* context, size_t arm, tg_edges parameters, tg_edges* results);

TG_API tg_status tg_builder_create(const char* name, tg_builder** builder);
TG_API tg_status tg_builder_release(tg_builder* builder);

/** `default_value` may be null, and is copied. */
TG_API tg_status tg_builder_input(tg_builder* builder, const tg_port* port, tg_value* default_value,
                                  tg_edge* edge);
TG_API tg_status tg_builder_output(tg_builder* builder, const char* name, tg_edge edge);
/** A copy of a host tensor, converted to the type of `like` unless that is TG_NO_EDGE. It is not a node. */
TG_API tg_status tg_builder_constant(tg_builder* builder, tg_value* value, tg_edge like, tg_edge* edge);
TG_API tg_status tg_builder_add(tg_builder* builder, const tg_node* node, tg_edges* outputs);

/** Runs one of `arm_count` arms and gives its results. A Bool selector picks arm 0 if false and 1 if true;
 * an integer is the arm's number. `name` may be null. */
TG_API tg_status tg_builder_branch(tg_builder* builder, const char* name, tg_edge selector, size_t arm_count,
                                   tg_region_function arm, void* context, tg_edges* outputs);
/** Repeats `body` while the trip, an Int64 scalar from 0, is below `limit` and the latest condition is true.
 * The body takes (trip, carried...) and gives (condition, carried..., stacked...); the loop gives
 * (carried..., stacked...), where each stacked value gains a first axis with an entry for each trip. The
 * limit and either condition may be TG_NO_EDGE. */
TG_API tg_status tg_builder_loop(tg_builder* builder, const char* name, tg_edge limit, tg_edge condition,
                                 tg_edges carried, tg_region_function body, void* context, tg_edges* outputs);

typedef struct tg_argument {
  const char* name;
  tg_edge edge;
} tg_argument;

/** Adds a node that runs `model`, and gives its outputs, in its order. Arguments go to its inputs by name,
 * and one with a default may be left out. The model's nodes become children of the new one, with their names
 * and with states of their own for each call. All calls share its weights. `name` may be null. */
TG_API tg_status tg_builder_call(tg_builder* builder, const char* name, tg_model* model,
                                 const tg_argument* arguments, size_t argument_count, tg_edges* outputs);

/** Verifies the graph so far and makes a model of it. */
TG_API tg_status tg_builder_finish(tg_builder* builder, tg_model** model);

#ifdef __cplusplus
}
#endif

#endif
