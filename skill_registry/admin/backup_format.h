// A backup is every key and value of the store, and then a signed seal over them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/crypto/digest.h"
#include "deft/storage/v1/records.pb.h"
#include "skill_registry/store/keys.h"
#include "skill_registry/store/skill_store.h"

namespace deft::registry {

using storage::v1::BackupPart;

inline constexpr std::string_view kSealType = "urn:deft:backup:v1";

inline std::string BackupFormat() { return fmt::format("{} {}", kStoreKind, kStoreFormat); }

inline void AddPart(Hasher& hasher, std::string_view part) {
  hasher.Add(fmt::format("{}:", part.size()));
  hasher.Add(part);
}

// The digest that a blob's key names, or "" for any other key.
inline std::string BlobDigestOf(std::string_view key) {
  const std::vector<std::string> parts = PartsOfKey(key);
  return parts.size() == 3 && !parts[0].empty() && parts[1] == "blob" && key.ends_with('\0')
             ? parts[2]
             : "";
}

}  // namespace deft::registry
