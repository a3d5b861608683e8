#include "common/files/media_type.h"

#include <map>

#include "common/base/host_file.h"
#include "common/base/text.h"

namespace deft {

std::string_view MediaTypeOf(std::string_view path) {
  static const std::map<std::string_view, std::string_view> kTypes = {
      {".css", "text/css"},
      {".csv", "text/csv"},
      {".docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"},
      {".gif", "image/gif"},
      {".gz", "application/gzip"},
      {".htm", "text/html"},
      {".html", "text/html"},
      {".ics", "text/calendar"},
      {".jpeg", "image/jpeg"},
      {".jpg", "image/jpeg"},
      {".js", "text/javascript"},
      {".json", "application/json"},
      {".log", "text/plain"},
      {".md", "text/markdown"},
      {".mp3", "audio/mpeg"},
      {".mp4", "video/mp4"},
      {".parquet", "application/vnd.apache.parquet"},
      {".pdf", "application/pdf"},
      {".png", "image/png"},
      {".pptx", "application/vnd.openxmlformats-officedocument.presentationml.presentation"},
      {".py", "text/x-python"},
      {".sh", "application/x-sh"},
      {".sql", "application/sql"},
      {".svg", "image/svg+xml"},
      {".tar", "application/x-tar"},
      {".toml", "application/toml"},
      {".tsv", "text/tab-separated-values"},
      {".txt", "text/plain"},
      {".webp", "image/webp"},
      {".xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"},
      {".xml", "application/xml"},
      {".yaml", "application/yaml"},
      {".yml", "application/yaml"},
      {".zip", "application/zip"},
  };
  const auto found = kTypes.find(ToLower(fs::path(path).extension().native()));
  return found == kTypes.end() ? "application/octet-stream" : found->second;
}

}  // namespace deft
