if(NOT TARGET tickgraph_opencl_module)
  return()
endif()
find_package(OpenCL REQUIRED)

tickgraph_test(opencl FOLDERS . LINK tickgraph_test_harness OpenCL::OpenCL)
target_compile_definitions(test_opencl PRIVATE CL_TARGET_OPENCL_VERSION=120)
# The module must find the shim's functions before the loader's.
set_target_properties(test_opencl PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(test_opencl tickgraph_opencl_module)
