#include "common/base/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "common/base/json.h"
#include "common/base/text.h"

namespace deft {
namespace {

bool is_json = false;

}  // namespace

void StartLog(const std::string& program, bool as_json) {
  is_json = as_json;
  spdlog::set_default_logger(spdlog::stderr_logger_mt(program));
  spdlog::set_pattern(as_json ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","service":"%n",%v})"
                              : "%Y-%m-%dT%H:%M:%S.%eZ %n %l: %v",
                      spdlog::pattern_time_type::utc);
}

void WriteLog(LogLevel level, std::string_view message, LogFields fields) {
  const auto severity = level == LogLevel::kInfo      ? spdlog::level::info
                        : level == LogLevel::kWarning ? spdlog::level::warn
                                                      : spdlog::level::err;
  std::string line = EscapeControls(message);
  if (is_json) {
    line = R"("message":)" + JsonString(ToValidUtf8(message));
    for (const auto& [name, value] : fields)
      line += fmt::format(",{}:{}", JsonString(name), JsonString(ToValidUtf8(value)));
  }
  spdlog::default_logger_raw()->log(severity, spdlog::string_view_t(line));
}

}  // namespace deft
