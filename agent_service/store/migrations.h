#pragma once

#include <vector>

#include "common/storage/format.h"

namespace deft::agent::stored {

// Adding one raises the format. tests/data/stores then needs a sample of the new one.
std::vector<Migration> Migrations();

}  // namespace deft::agent::stored
