# What every Deft target shares: flags, include roots and one precompiled header.

add_library(deft_options INTERFACE)
target_include_directories(deft_options INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(deft_options SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/proto)
target_compile_definitions(deft_options INTERFACE
  BOOST_ASIO_NO_DEPRECATED BOOST_ASIO_NO_TS_EXECUTORS DEFT_VERSION="${PROJECT_VERSION}")
target_compile_options(deft_options INTERFACE
  -Wall -Wextra -Wshadow -Wthread-safety -Wno-missing-field-initializers -Werror
  -Wno-deprecated-declarations  # libstdc++ 12 deprecates a function that its own stable_sort calls.
  -fstack-protector-strong -pthread
  "SHELL:-Xclang -fno-pch-timestamp")
target_link_options(deft_options INTERFACE LINKER:--as-needed)
target_link_libraries(deft_options INTERFACE
  absl::cleanup absl::flat_hash_map absl::random_random absl::statusor absl::strings
  absl::synchronization absl::time Boost::headers fmt::fmt protobuf::libprotobuf)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/precompiled.cc CONTENT "")
add_library(deft_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cc)
target_link_libraries(deft_precompiled PRIVATE deft_options)
target_precompile_headers(deft_precompiled PRIVATE
  <algorithm> <filesystem> <functional> <map> <memory> <optional> <stop_token> <string> <vector>
  <absl/container/flat_hash_map.h> <absl/status/statusor.h> <absl/time/time.h>
  <boost/asio/awaitable.hpp> <boost/json.hpp> <fmt/format.h>
  <google/protobuf/generated_message_reflection.h> <google/protobuf/struct.pb.h> <grpcpp/grpcpp.h>)

function(deft_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_library(${name} STATIC ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC deft_options ${arg_LINK})
  target_precompile_headers(${name} REUSE_FROM deft_precompiled)
endfunction()

function(deft_executable name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE deft_options ${arg_LINK})
  target_precompile_headers(${name} REUSE_FROM deft_precompiled)
endfunction()
