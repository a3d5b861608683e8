#pragma once

#include <string>
#include <utility>

#include "common/base/text.h"
#include "deft/v1/check.pb.h"

namespace deft {

inline v1::Check MakeCheck(std::string name, v1::Verdict verdict, std::string_view found,
                           std::string remedy = "") {
  v1::Check check;
  check.set_name(std::move(name));
  check.set_verdict(verdict);
  check.set_found(ToValidUtf8(found));
  check.set_remedy(std::move(remedy));
  return check;
}

}  // namespace deft
