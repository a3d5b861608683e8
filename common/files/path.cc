#include "common/files/path.h"

#include "common/base/limits.h"
#include "common/base/text.h"

namespace deft {
namespace {

// Why `path` is refused, or "" if it is not.
std::string_view FaultOf(std::string_view path) {
  if (path.empty()) return "is empty";
  if (path.starts_with('/')) return "is absolute";
  if (path.size() > kMaxPathBytes) return "is longer than 1,024 bytes";
  if (FindInvalidUtf8(path)) return "is not UTF-8";
  if (HasControlCharacter(path)) return "holds a control character";
  for (const std::string_view segment : Split(path, '/')) {
    if (segment == "..") return "names a parent directory (..)";
    if (segment.empty() || segment == ".") return "has an empty or . segment";
    if (segment.size() > kMaxNameBytes) return "has a name longer than 255 bytes";
  }
  return "";
}

}  // namespace

Status CheckRelativePath(std::string_view path) {
  const std::string_view fault = FaultOf(path);
  return fault.empty() ? OkStatus() : InvalidArgument("the path {} {}", Quote(path), fault);
}

Status CheckFileName(std::string_view name) {
  if (name.find('/') != std::string_view::npos) {
    return InvalidArgument("the name {} holds a slash", Quote(name));
  }
  return CheckRelativePath(name);
}

std::string_view ParentOf(std::string_view path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::string_view NameOf(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string JoinPath(std::string_view folder, std::string_view rest) {
  const bool needs_slash = !folder.empty() && !rest.empty() && !folder.ends_with('/');
  return fmt::format("{}{}{}", folder, needs_slash ? "/" : "", rest);
}

bool IsBelow(std::string_view path, std::string_view folder) {
  if (path.size() <= folder.size() || !path.starts_with(folder)) return false;
  return folder.empty() || folder.ends_with('/') || path[folder.size()] == '/';
}

}  // namespace deft
