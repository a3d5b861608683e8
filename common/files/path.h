// Paths as Deft stores and sends them: UTF-8, with "/" between segments.
#pragma once

#include <string>
#include <string_view>

#include "common/base/status.h"

namespace deft {

inline constexpr std::string_view kWorkspacePath = "/workspace";
inline constexpr std::string_view kSkillsPath = "/skills";

// Passes only a path that stays inside the folder it is joined to, and has one spelling.
//
// INVALID_ARGUMENT: it is empty, absolute, too long or not UTF-8, or holds a control character or
// an empty, "." or ".." segment.
Status CheckRelativePath(std::string_view path);

// INVALID_ARGUMENT: `name` cannot be one segment of such a path.
Status CheckFileName(std::string_view name);

// "a/b" for "a/b/c", and "" for "a" and "/a".
std::string_view ParentOf(std::string_view path);
std::string_view NameOf(std::string_view path);

// Either side may be empty, which leaves the other.
std::string JoinPath(std::string_view folder, std::string_view rest);

// Whether `path` lies below `folder`, at any depth. Every relative path lies below "".
bool IsBelow(std::string_view path, std::string_view folder);

}  // namespace deft
