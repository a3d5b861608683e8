#include "common/base/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "common/base/text.h"

namespace deft {

void StartLog(const std::string& program) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt(program));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %n %l: %v", spdlog::pattern_time_type::utc);
}

void WriteLog(LogLevel level, std::string_view message) {
  const auto severity = level == LogLevel::kInfo      ? spdlog::level::info
                        : level == LogLevel::kWarning ? spdlog::level::warn
                                                      : spdlog::level::err;
  spdlog::default_logger_raw()->log(severity, spdlog::string_view_t(EscapeControls(message)));
}

}  // namespace deft
