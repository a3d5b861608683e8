// The services' log, on standard error. It never holds a secret, a prompt or a file's content.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

namespace deft {

enum class LogLevel { kInfo, kWarning, kError };

// What a line is about, for a program to search by. Only the JSON format shows them.
using LogFields = std::initializer_list<std::pair<std::string_view, std::string_view>>;

// Names the program in every later line. Call it before any other thread starts.
void StartLog(const std::string& program, bool as_json);

void WriteLog(LogLevel level, std::string_view message, LogFields fields = {});

template <typename... Args>
void Log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  WriteLog(level, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace deft
