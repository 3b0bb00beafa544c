# Each NAME.fbs gives <tickgraph/schemas/NAME_generated.h> to whatever links tickgraph_schemas.
find_package(flatbuffers CONFIG REQUIRED)

file(GLOB schemas CONFIGURE_DEPENDS *.fbs)
set(folder ${TICKGRAPH_INCLUDE_DIR}/tickgraph/schemas)
set(headers)
foreach(schema ${schemas})
  cmake_path(GET schema STEM name)
  add_custom_command(
    OUTPUT ${folder}/${name}_generated.h
    COMMAND flatbuffers::flatc --cpp --cpp-std c++17 --scoped-enums -o ${folder} ${schema}
    DEPENDS ${schema})
  list(APPEND headers ${folder}/${name}_generated.h)
endforeach()
add_custom_target(tickgraph_schema_headers DEPENDS ${headers})

add_library(tickgraph_schemas INTERFACE)
target_link_libraries(tickgraph_schemas INTERFACE flatbuffers::flatbuffers)
add_dependencies(tickgraph_schemas tickgraph_schema_headers)
