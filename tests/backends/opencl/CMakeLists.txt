if(NOT TARGET tickgraph_opencl_module)
  return()
endif()
find_package(OpenCL REQUIRED)

tickgraph_test(opencl FOLDERS . LINK tickgraph_test_harness OpenCL::OpenCL)
target_compile_definitions(test_opencl PRIVATE CL_TARGET_OPENCL_VERSION=120)
# The module must find the shim's functions before the loader's.
set_target_properties(test_opencl PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(test_opencl tickgraph_opencl_module)

add_test(NAME opencl_as_installed COMMAND test_opencl "[as installed]" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(opencl_as_installed PROPERTIES ENVIRONMENT TICKGRAPH_TEST_POCL_DEFAULTS=1
                                                    SKIP_RETURN_CODE 4 TIMEOUT 1200)
