#include "common/async/single_flight.h"

namespace deft {

SingleFlight::Flight SingleFlight::Join(const std::string& key) {
  const MutexLock lock(mutex_);
  const auto [place, is_first] = flights_.try_emplace(key);
  if (!is_first) return {place->second};
  place->second = std::make_shared<Latch>();
  const auto land = [this, place, landed = place->second](void*) {
    {
      const MutexLock again(mutex_);
      flights_.erase(place);
    }
    landed->Open();
  };
  return {place->second, {this, land}};
}

}  // namespace deft
