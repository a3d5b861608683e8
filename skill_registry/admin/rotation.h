#pragma once

#include "common/crypto/keys.h"
#include "skill_registry/store/namespace.h"

namespace deft::registry {

// If `key` is not the one that signed the store's releases and reviews, signs them with it. Their
// payloads and their publishers' signatures stay. Only what one of `trusted` signed is signed
// again, so that a change of key cannot bless a record that was tampered with.
//
// FAILED_PRECONDITION: a release is not signed by one of `trusted`.
Status RotateKey(Transaction& transaction, const SigningKey& key, const KeySet& trusted);

}  // namespace deft::registry
