#include "broker/domain/damage.hpp"

#include <fmt/core.h>

namespace blaster {

Error report_damage(const DomainContext& context, const Damaged& damage) {
  auto text = fmt::format(
      "a record of domain '{}' is damaged ({}); restore the store from a "
      "backup, or delete the queue or registry with `force`",
      context.id.name, damage.what());
  context.loop.log(Severity::error, text);
  return {Code::unavailable, std::move(text)};
}

void for_each_sound(const DomainContext& context, KeyRange range,
                    const std::function<void(std::string_view, std::string_view)>& visit) {
  for (;;) {
    try {
      return context.journal.for_each(range, visit);
    } catch (const DamagedRecord& damage) {
      report_damage(context, damage);
      if (!range.contains(damage.key())) return;
      range.from = damage.key() + '\0';
    }
  }
}

}  // namespace blaster
