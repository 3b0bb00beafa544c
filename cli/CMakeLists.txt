find_package(CLI11 2 CONFIG REQUIRED)
find_package(nlohmann_json 3 CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)

tickgraph_sources(sources .)
add_executable(tickgraph_cli ${sources})
target_link_libraries(tickgraph_cli PRIVATE tickgraph CLI11::CLI11 nlohmann_json::nlohmann_json spdlog::spdlog
                                            PkgConfig::libzip)
set_target_properties(tickgraph_cli PROPERTIES OUTPUT_NAME tickgraph INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS tickgraph_cli RUNTIME DESTINATION bin)

# The time goes to the library. These three hold the headers that are slow to compile.
target_compile_options(tickgraph_cli PRIVATE -O1)
set_source_files_properties(command_line.cpp json.cpp verbose.cpp PROPERTIES COMPILE_OPTIONS -O0)
