#pragma once

#include "broker/base/disk.hpp"

namespace blaster {

// Damage that lies in one record. If its key is outside the range that was read, the scan has
// visited all that it otherwise would.
class DamagedRecord : public Damaged {
 public:
  DamagedRecord(const std::string& text, std::string_view key)
      : Damaged{text}, key_{std::make_shared<const std::string>(key)} {}

  // As it now reads, which may itself be the damage.
  const std::string& key() const { return *key_; }

 private:
  std::shared_ptr<const std::string> key_;  // Copying an exception must not throw.
};

}  // namespace blaster
