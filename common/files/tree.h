// Entries, and trees of them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/status.h"
#include "common/crypto/digest.h"
#include "deft/v1/files.pb.h"

namespace deft {

v1::FileEntry RegularEntry(std::string_view path, const Digest& digest, uint64_t size,
                           bool executable);
v1::FileEntry FolderEntry(std::string_view path);

inline bool IsRegular(const v1::FileEntry& entry) { return entry.type() == v1::FILE_TYPE_REGULAR; }
inline bool IsFolder(const v1::FileEntry& entry) { return entry.type() == v1::FILE_TYPE_DIRECTORY; }
inline bool IsLink(const v1::FileEntry& entry) { return entry.type() == v1::FILE_TYPE_LINK; }

// Whether the two hold the same thing, wherever and whenever they were written.
bool SameContent(const v1::FileEntry& a, const v1::FileEntry& b);

void SortByPath(std::vector<v1::FileEntry>& entries);

// Checks an entry from outside, whose path is relative.
//
// INVALID_ARGUMENT: its path, type, digest or link target is malformed.
// RESOURCE_EXHAUSTED: it is over the limit for a file.
Status CheckEntry(const v1::FileEntry& entry);

// RESOURCE_EXHAUSTED: a file, or a mount, of this size is over the limits.
Status CheckFileSize(std::string_view path, uint64_t bytes);
Status CheckMountSize(uint64_t entries, uint64_t bytes);

// The blob for `entries`, which are sorted by path. Versions are left out, so that the same files
// always have the same digest.
std::string EncodeTree(std::vector<v1::FileEntry> entries);

// Decodes a tree from outside. Creating its entries in order, inside an empty folder, touches
// nothing outside that folder: no entry lies below a link or a file.
StatusOr<v1::Tree> DecodeTree(const std::string& blob);

}  // namespace deft
