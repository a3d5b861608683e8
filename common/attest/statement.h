// in-toto statements in DSSE envelopes: the one way that Deft signs anything.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/status.h"
#include "common/crypto/digest.h"
#include "common/crypto/keys.h"
#include "deft/v1/attestation.pb.h"

namespace deft {

// A thing that a statement is about.
struct Subject {
  std::string name;
  Digest digest;
};

v1::Envelope SignStatement(const std::vector<Subject>& subjects, std::string_view predicate_type,
                           const google::protobuf::Message& predicate, const SigningKey& key);

// Fills `predicate` from the envelope. Nothing is parsed until a signature has been verified.
//
// PERMISSION_DENIED: no key in `trusted` signed these bytes, or they are another kind of statement.
Status OpenStatement(const v1::Envelope& envelope, const KeySet& trusted,
                     std::string_view predicate_type, google::protobuf::Message& predicate);

}  // namespace deft
