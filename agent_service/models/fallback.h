#pragma once

#include <memory>
#include <string>
#include <vector>

#include "agent_service/loop/model.h"

namespace deft::agent {

struct NamedModel {
  std::string name;
  std::shared_ptr<const Model> model;
};

// Asks each of `models` in turn until one answers. Every request starts again from the first. One
// that is too long is not passed on, since a summary is the remedy for that.
std::shared_ptr<const Model> WithFallbacks(std::vector<NamedModel> models);

}  // namespace deft::agent
