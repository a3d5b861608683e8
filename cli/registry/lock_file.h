// deft.lock, and checking a folder against it with nothing but the trust roots.
#pragma once

#include <map>
#include <string>

#include "common/attest/trust.h"
#include "common/base/host_file.h"
#include "deft/v1/lock.pb.h"

namespace deft::cli {

// By name, which is also that of the skill's folder.
using LockedSkills = std::map<std::string, v1::LockedSkill>;

// For any of the files of lock.proto.
Status ReadJsonFile(const fs::path& path, google::protobuf::Message& message);

// NOT_FOUND: there is no such file.
// FAILED_PRECONDITION: a later Deft wrote it.
StatusOr<LockedSkills> ReadLockFile(const fs::path& path);
Status WriteLockFile(const fs::path& path, const LockedSkills& skills);

// "team/pdf@1.2.0".
std::string NameOf(const v1::LockedSkill& skill);

// How it was reviewed.
//
// PERMISSION_DENIED: trusted keys did not release that manifest under that name, to `tenant`.
StatusOr<v1::Review> VerifyLocked(const v1::LockedSkill& skill, const Trust& trust,
                                  const std::string& tenant);

// DATA_LOSS: `folder` does not hold exactly its files. The message names those that differ.
Status CheckFolder(const fs::path& folder, const v1::LockedSkill& skill);

}  // namespace deft::cli
