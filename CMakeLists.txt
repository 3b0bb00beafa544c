cmake_minimum_required(VERSION 3.28)
project(tickgraph VERSION 0.1.0 DESCRIPTION "A runtime for graphs that branch and loop" LANGUAGES C CXX)

option(TICKGRAPH_BUILD_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TICKGRAPH_WITH_CUDA "Build the CUDA back end if a CUDA Toolkit is found" ON)
set(TICKGRAPH_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")

include(cmake/targets.cmake)

add_subdirectory(schemas)
add_subdirectory(base)
add_subdirectory(memory)
add_subdirectory(graph)
add_subdirectory(program)
add_subdirectory(compiler)
add_subdirectory(backends)
add_subdirectory(runtime)
tickgraph_add_subdirectories(cli ort python)

if(TICKGRAPH_BUILD_TESTS)
  enable_testing()
  tickgraph_add_subdirectories(tests)
  if(NOT TICKGRAPH_SANITIZE)
    tickgraph_add_subdirectories(examples bench)
  endif()
endif()

include(cmake/install.cmake)
