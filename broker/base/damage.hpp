#pragma once

// What a domain does about stored records that fail their checksum.

#include "broker/base/command.hpp"

namespace blaster {

// Logs the damage, and words it for whoever ran into it.
Error report_damage(const DomainContext& context, const Damaged& damage);

// Visits the records of a range that the domain can do without, and logs those that are damaged.
void for_each_sound(const DomainContext& context, KeyRange range,
                    const std::function<void(std::string_view key, std::string_view value)>& visit);

}  // namespace blaster
