// A namespace's audit log, in which each entry holds the digest of the one before.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/status.h"
#include "common/crypto/keys.h"
#include "deft/v1/registry.pb.h"

namespace deft {

v1::Envelope SignAuditHead(const v1::AuditHead& head, const SigningKey& key);

// Follows a log from its first entry.
class AuditChain {
 public:
  // DATA_LOSS: `text` is not the next entry.
  StatusOr<v1::AuditEntry> Add(std::string_view text);

  // DATA_LOSS: the log should not end where it has.
  Status CheckEnd(uint64_t entries, std::string_view digest) const;

  // As that, by a signed head, and PERMISSION_DENIED if it is untrusted or another namespace's.
  Status CheckEnd(const v1::Envelope& head, std::string_view tenant,
                  std::string_view namespace_name, const KeySet& trusted) const;

  uint64_t entries() const { return entries_; }
  const std::string& digest() const { return digest_; }

 private:
  uint64_t entries_ = 0;
  std::string digest_;
};

}  // namespace deft
