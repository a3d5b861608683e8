#pragma once

#include <string>
#include <vector>

#include "common/base/host_file.h"
#include "deft/v1/lock.pb.h"

namespace deft::cli {

// The skills that a receipt's chain leads to: its script's, or else each that it lists.
std::vector<v1::ReceiptSkill> SkillsToProve(const v1::Receipt& receipt);

// Writes a ReceiptFile, with each of those skills' manifest, release and review from the registry.
// If one cannot be had, it warns, and saves the rest.
Status SaveReceipt(const fs::path& path, const v1::Envelope& envelope, const v1::Receipt& receipt,
                   const std::vector<std::string>& arguments);

}  // namespace deft::cli
