cmake_minimum_required(VERSION 3.18)
project(motionpiece LANGUAGES C CXX)

option(MOTIONPIECE_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

# Every node must give the same tokens, so floating point is left exactly as written.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow)
if(MOTIONPIECE_WERROR)
  add_compile_options(-Werror)
endif()

find_package(Threads REQUIRED)
file(GLOB core_sources CONFIGURE_DEPENDS codec/*.cpp train/*.cpp quantize/*.cpp kinds/*.cpp *_basis/*.cpp)
add_library(core STATIC ${core_sources})
target_include_directories(core PUBLIC .)
target_link_libraries(core PUBLIC Threads::Threads)

# pip builds the Python extension. CMake by itself builds the C library, and needs no Python.
if(NOT SKBUILD)
  include(GNUInstallDirs)
  find_package(nlohmann_json 3.10 CONFIG QUIET)
  if(NOT nlohmann_json_FOUND)
    message(FATAL_ERROR "The C library needs nlohmann/json 3.10 or later: apt install nlohmann-json3-dev")
  endif()
  add_library(motionpiece SHARED c/motionpiece.cpp c/json.cpp c/tokenizer_file.cpp)
  target_link_libraries(motionpiece PRIVATE core nlohmann_json::nlohmann_json)
  target_include_directories(motionpiece PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/c/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  set_target_properties(motionpiece PROPERTIES SOVERSION 1 PUBLIC_HEADER c/include/motionpiece.h)
  install(TARGETS motionpiece EXPORT motionpiece-config)
  install(EXPORT motionpiece-config DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/motionpiece)

  add_executable(motionpiece_example c/example.c)
  target_link_libraries(motionpiece_example PRIVATE motionpiece)
  return()
endif()

# A digest of the sources lets a driver tell that a node runs another build.
file(GLOB all_sources CONFIGURE_DEPENDS */*.h */*.cpp)
list(FILTER all_sources EXCLUDE REGEX "/(fuzz|c)/[^/]*$")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${all_sources})
set(digest "")
foreach(source IN LISTS all_sources)
  file(SHA256 ${source} part)
  string(SHA256 digest "${digest}${part}")
endforeach()
set_source_files_properties(bindings/module.cpp PROPERTIES
  COMPILE_DEFINITIONS MOTIONPIECE_SOURCE_DIGEST="${digest}")

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)
pybind11_add_module(_native NO_EXTRAS ${binding_sources})
target_link_libraries(_native PRIVATE core)
install(TARGETS _native DESTINATION motionpiece)
