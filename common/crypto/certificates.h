// gRPC takes TLS files as they come, and fails each handshake if they are bad. These find that out
// at start-up, as INVALID_ARGUMENT or as the failure to read the file.
#pragma once

#include "common/base/host_file.h"

namespace deft {

// Passes a PEM file with at least one certificate.
Status CheckAuthorities(const fs::path& path);

// Passes a certificate chain with its own private key.
Status CheckCertificate(const fs::path& chain, const fs::path& key);

}  // namespace deft
