find_package(OpenCL QUIET)
if(NOT OpenCL_FOUND)
  return()
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS contraction.cl)
file(READ contraction.cl source)
file(CONFIGURE OUTPUT contraction_source.inc CONTENT "R\"cl(@source@)cl\"\n" @ONLY)

tickgraph_library(opencl FOLDERS . LINK tickgraph_gpu)
target_include_directories(tickgraph_opencl SYSTEM PUBLIC ${OpenCL_INCLUDE_DIRS})
target_compile_definitions(tickgraph_opencl PUBLIC CL_TARGET_OPENCL_VERSION=120)
target_compile_options(tickgraph_opencl PRIVATE -O1)
target_include_directories(tickgraph_opencl PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

tickgraph_module(opencl SOURCES module/module.cpp LINK tickgraph_opencl)
tickgraph_private_libstdcxx(tickgraph_opencl_module)
